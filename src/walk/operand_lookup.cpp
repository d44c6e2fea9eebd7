#include "datastage/walk/operand_lookup.hpp"

#include "datastage/source/connect.hpp"
#include "datastage/sys/assert.hpp"
#include "datastage/walk/resolve.hpp"

namespace datastage {
namespace {

/// Looks up `path` from the real `directory`. A link at its end is followed unless -P says otherwise.
Resolved find_operand(Source& source, std::string_view directory, std::string_view path, Links links) {
  const std::string_view name = name_of(path);
  if (links != Links::keep_all || !is_proper_name(name)) return resolve(source, directory, path);
  const bool is_in_directory = name == path;
  Resolved found =
      is_in_directory ? Resolved{std::string{directory}} : resolve(source, directory, parent_of(path));
  if (!is_in_directory && !found.status) return found;
  found.path = joined(found.path, name);
  found.status = source.status(found.path);
  return found;
}

/// As Operand::name.
std::string operand_name(std::string_view path) {
  const std::string_view name = name_of(without_final_slashes(path));
  return is_proper_name(name) ? joined("", name) : "";
}

std::uint32_t operands_per_round(const Walkers& walkers) {
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(walkers.size() * 256, 8192, 65536));
}

}  // namespace

Operand look_up(Source& source, const std::string& typed, Links links) {
  if (typed.empty()) throw io_error(Exit::source, "stat", typed, ENOENT);
  const std::string path = locate(typed).path;
  const Resolved found = find_operand(source, "/", path, links);
  if (!found.status) throw io_error(Exit::source, "stat", typed, found.through_file ? ENOTDIR : ENOENT);
  return {.typed = typed, .name = operand_name(path), .real = found.path, .kind = found.status->kind};
}

void OperandLookup::look_up_first(Source& source, PathList typed) {
  typed_ = std::move(typed);
  add(source, {0, std::min(typed_.size(), OperandTable::held_by_all)}, {});
  if (typed_.size() > OperandTable::held_by_all) resolve_parents(source);
}

void OperandLookup::resolve_parents(Source& source) {
  real_parents_.resize(typed_.parent_ids().size());
  walkers_.threads().for_each(real_parents_.size(), [&](std::size_t id) {
    try {
      const std::string& typed = typed_.parent(static_cast<std::uint32_t>(id));
      real_parents_[id] = look_up(source, typed.empty() ? "." : typed, links_).real;
    } catch (const Error&) {
      // Each operand in it is looked up by its whole path, which gives the right message.
    }
  });
}

void OperandLookup::look_up_further(Source& source, std::uint32_t count) {
  const bool is_root = walkers_.cluster().world.is_root();
  Range round{OperandTable::held_by_all, OperandTable::held_by_all};
  while (round.end < count) {
    round = {round.end, std::min<std::uint64_t>(round.end + operands_per_round(walkers_), count)};
    const std::string requests = walkers_.scatter(is_root ? requests_for(round) : std::vector<std::string>{});
    std::string own_answers;
    walkers_.step([&] { own_answers = answer(source, requests); });
    const std::string answers = walkers_.gather(own_answers);
    walkers_.step([&] {
      if (is_root) add(source, round, answers);
    });
  }
}

// A request has no directory if that is the same as in the request before it.
std::vector<std::string> OperandLookup::requests_for(Range operands) const {
  std::vector<std::string> by_walker(walkers_.size());
  std::string_view last_directory;
  for (auto index = static_cast<std::uint32_t>(operands.begin); index < operands.end; ++index) {
    const std::string_view directory = real_parents_[typed_.parent_id(index)];
    if (directory.empty()) continue;
    std::string& requests = by_walker[(index - operands.begin) * by_walker.size() / operands.size()];
    const bool is_same_directory = !requests.empty() && directory == last_directory;
    pack(requests, index, is_same_directory ? "" : directory, typed_.name(index));
    last_directory = directory;
  }
  return by_walker;
}

// An answer has the real path only if that is not simply the name in its directory.
std::string OperandLookup::answer(Source& source, std::string_view requests) const {
  struct Request {
    std::uint32_t index = 0;
    std::string_view directory;
    std::string_view name;
  };
  std::vector<Request> unpacked;
  for (Unpacker unpack{requests}; !unpack.empty();) {
    Request request;
    unpack(request.index, request.directory, request.name);
    if (request.directory.empty()) request.directory = unpacked.back().directory;
    unpacked.push_back(request);
  }

  std::vector<std::string> answers(unpacked.size());
  walkers_.threads().for_each(unpacked.size(), [&](std::size_t at) {
    const auto& [index, directory, name] = unpacked[at];
    try {
      const Resolved found = find_operand(source, directory, name, links_);
      if (!found.status) return;
      const bool is_plain = found.path == joined(directory, name);
      answers[at] = packed(index, found.status->kind, is_plain ? "" : found.path);
    } catch (const Error& error) {
      if (error.status() != Exit::source) throw;
    }
  });
  return concatenated(std::move(answers));
}

void OperandLookup::add(Source& source, Range operands, std::string_view answers) {
  std::vector<Operand> found(operands.size());
  for (Unpacker unpack{answers}; !unpack.empty();) {
    std::uint32_t index = 0;
    unpack(index);
    Operand& operand = found.at(index - operands.begin);
    unpack(operand.kind, operand.real);
    operand.typed = typed_[index];
    operand.name = operand_name(typed_.name(index));
    if (operand.real.empty())
      operand.real = joined(real_parents_[typed_.parent_id(index)], typed_.name(index));
  }

  std::vector<std::uint32_t> unanswered;
  for (auto index = static_cast<std::uint32_t>(operands.begin); index < operands.end; ++index) {
    if (found[index - operands.begin].real.empty()) unanswered.push_back(index);
  }
  walkers_.threads().for_each(unanswered.size(), [&](std::size_t at) {
    const std::string typed = typed_[unanswered[at]];
    try {
      found[unanswered[at] - operands.begin] = look_up(source, typed, links_);
    } catch (const Error& error) {
      const auto hint = misread_path(typed);
      errors_.add(error.what() + (hint ? "; " + *hint : ""));
    }
  });

  typed_.free_before(static_cast<std::uint32_t>(operands.end));
  if (errors_.count() > 0) return;
  ensure(table_.size() == operands.begin, "operands enter their table in order");
  for (Operand& operand : found) table_.add(std::move(operand));
}

void OperandLookup::finish() {
  if (errors_.count() > 0) throw unreadable(errors_);
  typed_ = PathList{};
  real_parents_.clear();
}

}  // namespace datastage
