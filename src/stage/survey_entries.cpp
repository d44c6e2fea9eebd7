#include <fmt/core.h>
#include <unistd.h>

#include <unordered_map>

#include "datastage/job/questions.hpp"
#include "datastage/stage/survey.hpp"

namespace datastage {
namespace {

std::uint32_t outline_of(Kind kind, std::uint64_t size, std::int64_t mtime_seconds) {
  if (kind == Kind::directory) return tag_of(packed(kind));
  return tag_of(packed(kind, kind == Kind::file ? size : 0, mtime_seconds));
}

void refuse_entry_named_as_state(const Store& store) {
  const Target& target = store.workspace().target();
  const auto inside = below(target.path, target.state);
  if (target.is_original || !inside || !store.entries().find(*inside)) return;
  throw Error{Exit::usage, fmt::format("the source has an entry where datastage keeps its records, {}; "
                                       "leave it out with --exclude",
                                       quote(target.state))};
}

class EntrySurvey {
 public:
  EntrySurvey(const Dataset& dataset, const History& history, Store& store, Leftovers& leftovers,
              const Options& options, bool sees_source)
      : dataset_{dataset},
        history_{history},
        store_{store},
        leftovers_{leftovers},
        force_{options.force},
        relocates_{options.relocate},
        sees_source_{sees_source} {
    for (std::uint32_t index = 0; index < entries_.owned(); ++index) {
      if (entries_.first_name(index) != index) further_names_.emplace(entries_.first_name(index), index);
    }
  }

  void look_at(std::uint32_t index, TreeCursor& published) {
    if (!store_.share().is_wanted(index)) return;
    const Entry& entry = entries_[index];
    EntryMatch copy = compare_entry(entries_, index, published, store_.published_rewrite(index));
    FoundCopy& found = store_.found[index];
    found.has_parent = published.find(entry.path()).has_value();
    if (copy.mismatch == Mismatch::missing) return;

    const Status& status = copy.found;
    refuse_harmful(entry, status);
    found.stamp = stamp_of(status);
    found.outline = outline_of(status.kind, status.size, status.mtime.seconds);
    found.mode = status.mode;
    found.narrowed_mode = mode_without_widening(status, entry.permissions(), entry.path().empty());
    found.kind = status.kind;
    found.is_own = status.owner == geteuid();
    found.has_foreign_names = entries_.has_content(index) && status.names > 1 + further_names_.count(index);
    const bool lacks_group = entry.group != any_group && entry.group != status.group;
    if (copy.mismatch == Mismatch::none && lacks_group && found.is_own) copy.mismatch = Mismatch::mode;
    // Its owner could change it at any time.
    const bool is_untrusted = !is_trusted_owner(status.owner) && status.kind != Kind::directory;
    found.mismatch = is_untrusted && copy.mismatch != Mismatch::kind ? Mismatch::missing : copy.mismatch;
  }

  /// For any thread. Notes what a row says about the entry at its path. Returns false if the row is not about
  /// an entry of this lane, or is about something that must give way to it.
  bool learn_from(const Row& row, std::string_view path) {
    const auto index = entries_.find(path);
    if (!index) return false;
    const std::lock_guard lock{mutex_};
    if (!store_.share().is_wanted(*index)) {
      learn_of_unwanted(*index, row);
      return true;
    }
    FoundCopy& found = store_.found[*index];
    if (found.is_in_the_way_of(entries_[*index])) return false;
    if (!found.is_recorded && row.kind == Kind::file) recorded.add(row.size);
    found.is_recorded = true;

    const bool is_about_it = row.stamp.identity != 0
                                 ? row.stamp.identity == found.stamp.identity
                                 : outline_of(row.kind, row.size, row.mtime_seconds) == found.outline;
    if (!is_about_it) return true;
    found.is_written |= row.has(Row::written);
    found.has_recorded_mode |=
        row.mode != Row::unknown_mode && ((row.mode ^ found.mode) & others_rights) == 0;
    const SourceVersion version = version_of_copy(entries_[*index], store_.published_rewrite(*index));
    if (found.stamp.is_untouched_since(row.stamp) && version.proves_equal_to(row.version) && !force_) {
      store_.states.mark_proven(*index);
      found.content = row.content;
    }
    return true;
  }

  void judge(std::uint32_t index, TreeCursor& published) {
    if (!store_.share().is_wanted(index)) {
      if (!force_ && entries_.has_content(index) && has_unfinished_file(index))
        store_.states.mark_unfinished(index);
      return;
    }
    const Entry& entry = entries_[index];
    const FoundCopy& found = store_.found[index];
    const bool force = force_ && entry.kind != Kind::directory;
    bool may_stay = !force && (found.mismatch == Mismatch::none || found.needs_retouch());
    if (entries_.has_content(index)) {
      const bool is_proven = store_.states.is_proven(index);
      may_stay = may_stay && (is_proven || has_its_holes(entry, published));
      if (may_stay) store_.states.mark_comparable(index);
      if (!force && !(may_stay && is_proven) && has_unfinished_file(index)) {
        store_.states.mark_unfinished(index);
      }
    }
    // A change in place would reach the other names too, and the source may have parted names that were one
    // file.
    const bool must_part = found.has_foreign_names && (found.is_written || found.needs_retouch());
    const bool cannot_retouch = found.needs_retouch() && !found.is_own && entry.kind != Kind::directory;
    const bool must_restore = !relocates_ && store_.published_rewrite(index) != nullptr;
    if (!may_stay || must_part || cannot_retouch || must_restore) store_.states.mark_rebuilt(index);
  }

  FileCount recorded;  ///< The files that an earlier run staged, and this one stages too.

 private:
  /// The file is to go, but can be forwarded first. Its blocks are checked then.
  void learn_of_unwanted(std::uint32_t index, const Row& row) {
    const Entry& entry = entries_[index];
    if (row.has(Row::written)) leftovers_.add_candidate(row, entry.path(), true);
    if (force_ || !entries_.has_content(index) || !entry.version.proves_equal_to(row.version)) return;
    store_.states.mark_proven(index);
    store_.states.mark_comparable(index);
  }

  void refuse_harmful(const Entry& entry, const Status& status) const {
    if (status.kind == Kind::directory && !is_trusted_owner(status.owner) && !entry.path().empty()) {
      throw Error{Exit::usage, fmt::format("{} belongs to another user, who could read or change the copy",
                                           store_.shown(entry.path()))};
    }
    if (entry.kind != Kind::link || status.kind == Kind::link || !sees_source_) {
      return;
    }
    const std::string link = source_path(dataset_.operands, entry);
    const auto target = File::working_directory(Exit::source).target_of(link);
    if (!target || !target->is_same_file(status)) return;
    throw Error{Exit::usage, fmt::format("the link {} leads to {}, which it would replace", quote(link),
                                         store_.shown(entry.path()))};
  }

  static bool has_its_holes(const Entry& entry, TreeCursor& tree) try {
    return !entry.sparse || holes_are_zero(entry, tree);
  } catch (const Error&) {
    return false;
  }

  [[nodiscard]] bool has_unfinished_file(std::uint32_t index) const {
    const Entry& entry = entries_[index];
    auto tree = history_.unfinished_tree_with(entry.path());
    if (!tree) return false;
    // If it has a name elsewhere, it is a published file, and must not be written to.
    const Status status = tree->status(entry.path()).value_or(Status{});
    const auto [first, last] = further_names_.equal_range(index);
    const std::uint64_t names_here = std::count_if(first, last, [&](const auto& name) {
      return tree->status(entries_[name.second].path()).value_or(Status{}).is_same_file(status);
    });
    return status.names == 1 + names_here && has_its_holes(entry, *tree);
  }

  const Dataset& dataset_;
  const History& history_;
  Store& store_;
  Leftovers& leftovers_;
  const bool force_;
  const bool relocates_;
  const bool sees_source_;  ///< As a mounted file system.
  const Manifest& entries_ = store_.entries();
  std::unordered_multimap<std::uint32_t, std::uint32_t> further_names_;  ///< By first name.
  std::mutex mutex_;
};

std::pair<Row, std::string_view> unpack_row(std::string_view bytes) {
  std::pair<Row, std::string_view> row;
  Unpacker{bytes}(row.first, row.second);
  return row;
}

}  // namespace

void survey_entries(Job& job, const Options& options, const Dataset& dataset, const History& history,
                    Store& store, Leftovers& leftovers) {
  Comm& node_comm = *job.cluster().node_comm;
  EntrySurvey survey{dataset,   history, store,
                     leftovers, options, dataset.source->is_mounted() && job.cluster().has_source()};
  // Unless the number of lanes has changed, each finds its own entries in its own part of the record.
  Questions other_rows{node_comm};
  bool intact = true;
  job.step([&] {
    refuse_entry_named_as_state(store);
    store.for_each_owned(std::bind_front(&EntrySurvey::look_at, &survey));
    intact = history.for_each_row([&](const Row& row, std::string_view path) {
      if (!survey.learn_from(row, path) && row.has(Row::written)) other_rows.add(packed(row, path));
    });
  });
  if (node_comm.any(!intact) && job.cluster().is_leader() && !options.job.quiet) {
    warn(fmt::format(
        "the record in {} is damaged or of an unknown version; comparing the copy with the source",
        quote(store.workspace().target().state)));
  }

  const auto is_mine = [&](std::uint64_t /*number*/, std::string_view question) {
    const auto [row, path] = unpack_row(question);
    return survey.learn_from(row, path);
  };
  other_rows.ask(job, is_mine, [&](std::string_view question, bool is_staged) {
    const auto [row, path] = unpack_row(question);
    if (!is_staged && std::cmp_equal(digest_of(path) % node_comm.size(), node_comm.rank())) {
      leftovers.add_candidate(row, path, false);
    }
  });

  leftovers.spare_sources();
  job.step([&] {
    store.for_each_owned(std::bind_front(&EntrySurvey::judge, &survey));
    leftovers.check_candidates();
  });
  store.states.reconcile(node_comm);
  leftovers.decide(survey.recorded);
}

}  // namespace datastage
