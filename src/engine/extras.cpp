#include "datastage/engine/extras.hpp"

#include "datastage/job/questions.hpp"

namespace datastage {

void for_each_extra(Job& job, const LocalCopy& copy, const std::function<void(std::string_view)>& visit,
                    const std::function<void(std::string_view, const Error&)>& on_unreadable) {
  const Manifest& entries = copy.entries();
  const Target& target = copy.workspace().target();
  const auto is_wanted = [&](std::string_view path) {
    const auto index = entries.find(path);
    return index && copy.share().is_wanted(*index);
  };
  Questions unknown{*job.cluster().node_comm};
  const auto list = [&](std::uint32_t index, TreeCursor& published) {
    const std::string_view directory = entries[index].path();
    if (entries[index].kind != Kind::directory) return;
    try {
      if (published.status(directory).value_or(Status{}).kind != Kind::directory) return;
      const File opened = published.open(directory, O_PATH);
      opened.list([&](std::string_view name) {
        const std::string path = joined(directory, name);
        if (!is_wanted(path) && target.path + path != target.state) unknown.add(path);
      });
    } catch (const Error& error) {
      on_unreadable(directory, error);
    }
  };
  job.step([&] { copy.for_each_owned(list); });

  const auto is_mine = [&](std::uint64_t /*number*/, std::string_view path) { return is_wanted(path); };
  unknown.ask(job, is_mine, [&](std::string_view path, bool is_staged) {
    if (!is_staged) visit(path);
  });
}

}  // namespace datastage
