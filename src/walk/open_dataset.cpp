#include "datastage/walk/open_dataset.hpp"

#include <fmt/core.h>

#include "datastage/sys/hasher.hpp"
#include "datastage/walk/listed_paths.hpp"
#include "datastage/walk/operand_lookup.hpp"

namespace datastage {
namespace {

/// The prefix of all operands. Throws Error if they have different ones.
std::string common_prefix(const PathList& typed) {
  std::string prefix = prefix_of(typed[0]);
  for (std::uint32_t index = 1; index < typed.size(); ++index) {
    if (prefix_of(typed[index]) == prefix) continue;
    throw Error{Exit::usage, fmt::format("{} and {} are on different storage; stage them in separate runs",
                                         quote(typed[0]), quote(typed[index]))};
  }
  return prefix;
}

/// Version 1 of the record has one origin for all rows: the digest of the whole request, packed.
Digest version_1_origin(const Dataset& dataset, Links links, const PathList& listed,
                        const std::vector<std::string>& excludes) {
  std::uint64_t listed_bytes = 0;
  for (std::uint32_t index = 0; index < listed.size(); ++index) listed_bytes += listed[index].size() + 1;
  Hasher request;
  request.add(packed(links, listed_bytes));
  for (std::uint32_t index = 0; index < listed.size(); ++index) request.add(listed[index] + '\0');
  request.add(packed(excludes.size()));
  for (const std::string& glob : excludes) request.add(packed(glob));
  for (std::uint32_t index = 0; index < dataset.operands.size(); ++index) {
    request.add(packed(dataset.location_of(dataset.operands[index])));
  }
  return request.digest();
}

bool lists_the_operand_itself(const PathList& listed) {
  for (std::uint32_t index = 0; index < listed.size(); ++index) {
    if (listed.name(index) == "/") return true;
  }
  return false;
}

void refuse_what_is_no_archive(const OperandTable& operands, const SourceOptions& options) {
  if (options.links == Links::follow_all)
    throw Error{Exit::usage, "-L has no meaning with --unpack, since an archive's links stay links"};
  for (std::uint32_t index = 0; index < operands.size(); ++index) {
    const Operand operand = operands[index];
    if (operand.kind == Kind::file) continue;
    throw Error{Exit::usage,
                fmt::format("--unpack takes archives, but {} is {}", quote(operand.typed),
                            operand.kind == Kind::directory ? "a directory" : "no regular file")};
  }
}

void refuse_unstageable(const OperandTable& operands, const SourceOptions& options) {
  if (options.unpack) return refuse_what_is_no_archive(operands, options);
  const bool takes_directories = options.recursive || options.files_from;
  for (std::uint32_t index = 0; index < operands.size() && !takes_directories; ++index) {
    const Operand operand = operands[index];
    if (operand.kind != Kind::directory) continue;
    throw Error{Exit::usage, fmt::format("{} is a directory; add -r to stage it", quote(operand.typed))};
  }
  if (operands.size() == 1 && operands.front().kind == Kind::special) {
    throw Error{Exit::source,
                fmt::format("{} is a special file, which is never read", quote(operands.front().typed))};
  }
}

/// One rank's part of open_dataset().
class DatasetOpener {
 public:
  DatasetOpener(const Walkers& walkers, const SourceOptions& options, Placement placement)
      : walkers_{walkers}, cluster_{walkers.cluster()}, options_{options} {
    dataset_.selection = Selection{options.excludes};
    if (placement == Placement::apart) dataset_.operands.keep_apart();
    if (options.unpack) dataset_.operands.merge_all();
    dataset_.holds_archives = options.unpack;
  }

  Dataset open(const OpenSource& open_storage, std::uint64_t most_lines) {
    const bool is_root = cluster_.world.is_root();
    std::string connection;
    walkers_.step([&] {
      if (is_root) connection = start(open_storage, most_lines);
    });

    std::string prefix;
    std::string ticket;
    std::uint32_t operand_count = 0;
    Unpacker{cluster_.world.broadcast(connection)}(prefix, ticket, operand_count);
    walkers_.step([&] {
      if (!is_root) dataset_.source = open_storage(prefix, ticket);
    });

    if (operand_count > OperandTable::held_by_all) {
      lookup_.look_up_further(*dataset_.source, operand_count);
      walkers_.step([&] {
        if (is_root) finish();
      });
    }
    share();
    return std::move(dataset_);
  }

 private:
  /// On rank 0. Does all that needs no other rank. Returns what those need in order to open the source.
  std::string start(const OpenSource& open_storage, std::uint64_t most_lines) {
    if (options_.files_from) list_.emplace(*options_.files_from, most_lines);
    PathList typed;
    for (const std::string& operand : options_.operands) typed.add(split_path(operand));
    if (list_ && typed.size() == 0) typed = read_listed_operands(*list_);

    const std::uint32_t count = typed.size();
    dataset_.source = open_storage(common_prefix(typed), std::nullopt);
    lookup_.look_up_first(*dataset_.source, std::move(typed));
    if (count <= OperandTable::held_by_all) finish();
    return packed(dataset_.source->prefix(), dataset_.source->ticket(), count);
  }

  /// On rank 0, once all operands have been looked up.
  void finish() {
    lookup_.finish();
    OperandTable& operands = dataset_.operands;
    if (list_ && !options_.operands.empty()) {
      if (operands.size() > 1 || operands.front().kind != Kind::directory) {
        throw Error{Exit::usage,
                    "--files-from chooses from one SOURCE directory, or stands in for all SOURCEs"};
      }
      listed_ = read_listed_paths(*list_, *dataset_.source, operands.front());
    }
    list_.reset();
    refuse_unstageable(operands, options_);
    operands.build_indexes();
    operands.refuse_clashes();
    dataset_.version_1_origins = {version_1_origin(dataset_, options_.links, listed_, options_.excludes),
                                  version_1_origin(dataset_, options_.links, {}, {})};
    if (lists_the_operand_itself(listed_)) listed_ = PathList{};
  }

  /// Collective over the world. Gives every rank what it is to hold of rank 0's dataset.
  void share() {
    OperandTable& operands = dataset_.operands;
    const bool is_root = cluster_.world.is_root();
    std::size_t listed_pages = listed_.page_count();
    std::size_t operand_pages = operands.rows().page_count();
    const std::string description = cluster_.world.broadcast(
        is_root ? packed(dataset_.version_1_origins, listed_pages, operand_pages, operands.describe()) : "");
    std::string_view table;
    Unpacker{description}(dataset_.version_1_origins, listed_pages, operand_pages, table);
    if (!is_root) operands = OperandTable::from_description(table);

    if (listed_pages > 0) {
      if (cluster_.is_leader()) listed_.unpack_parents(cluster_.lane_comm->broadcast(listed_.pack_parents()));
      copy_pages_to_leaders(listed_, listed_pages);
      dataset_.selection.drop_list();
      step_on_leaders([&] { dataset_.selection.set_list(std::move(listed_)); });
    }
    if (operand_pages > 0) {
      copy_pages_to_leaders(operands.rows(), operand_pages);
      step_on_leaders([&] {
        if (!is_root) operands.build_indexes();
      });
    } else if (!is_root) {
      operands.build_indexes();
    }
  }

  /// Collective over the world. Each page takes a step, so that a long list does not look like a stall.
  void copy_pages_to_leaders(PathList& list, std::size_t pages) const {
    const bool is_root = cluster_.world.is_root();
    for (std::size_t page = 0; page < pages && cluster_.nodes() > 1; ++page) {
      std::string bytes = is_root ? list.pack_page(page) : "";
      if (cluster_.is_leader()) bytes = cluster_.lane_comm->broadcast(bytes);
      step_on_leaders([&] {
        if (!is_root) list.unpack_page(bytes);
      });
    }
  }

  void step_on_leaders(const std::function<void()>& work) const {
    walkers_.step([&] {
      if (cluster_.is_leader()) work();
    });
  }

  const Walkers& walkers_;
  const Cluster& cluster_;
  const SourceOptions& options_;
  Dataset dataset_;
  OperandLookup lookup_{walkers_, options_.unpack ? Links::follow_outward : options_.links,
                        dataset_.operands};
  std::optional<ListFile> list_;
  PathList listed_;  ///< For the selection.
};

}  // namespace

Dataset open_dataset(const Walkers& walkers, const SourceOptions& options, const OpenSource& open,
                     Placement placement, std::uint64_t most_lines) {
  return DatasetOpener{walkers, options, placement}.open(open, most_lines);
}

}  // namespace datastage
