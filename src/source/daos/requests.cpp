#include "datastage/source/daos/requests.hpp"

#include "datastage/source/daos/layout.hpp"
#include "datastage/sys/assert.hpp"

namespace datastage {
namespace {

DaosBuffer daos_buffer_of(std::string_view text) {
  return {const_cast<char*>(text.data()), text.size(), text.size()};
}

}  // namespace

DaosLookup::DaosLookup(std::string_view name, std::initializer_list<Key> keys)
    : name_{daos_buffer_of(name)},
      whole_inode_{0, DfsInode::stored_bytes},
      values_(keys.size()),
      fetches_(keys.size()),
      buffers_(keys.size()),
      lists_(keys.size()) {
  for (std::size_t at = 0; at < keys.size(); ++at) {
    const Key& key = std::data(keys)[at];
    values_[at].resize(key.most_bytes);
    buffers_[at] = daos_buffer_of(values_[at]);
    lists_[at] = {.count = 1, .buffers = &buffers_[at]};
    fetches_[at] = {.key = daos_buffer_of(key.name), .type = DaosFetch::single_value, .extent_count = 1};
    if (key.name != dfs_key::inode) continue;
    fetches_[at].type = DaosFetch::array;
    fetches_[at].record_bytes = 1;
    fetches_[at].extents = &whole_inode_;
  }
}

DaosEventQueue::Start DaosLookup::start(const Libdfs& library, DaosHandle parent) {
  return [this, &library, parent](DaosEvent* event) {
    const auto count = static_cast<unsigned>(fetches_.size());
    return library.daos_obj_fetch(parent, daos_latest, daos_key_must_exist, &name_, count, fetches_.data(),
                                  lists_.data(), nullptr, event);
  };
}

std::string_view DaosLookup::value(std::size_t nth_key) const {
  if (lists_.at(nth_key).count_out == 0) return {};
  const DaosFetch& fetch = fetches_[nth_key];
  const std::string_view bytes = values_[nth_key];
  return fetch.type == DaosFetch::array ? bytes : bytes.substr(0, fetch.record_bytes);
}

DaosEventQueue::Start DaosRead::start(const Libdfs& library, DaosHandle array) {
  ensure(extent_.count > 0, "no read from DAOS is empty");
  return [this, &library, array](DaosEvent* event) {
    return library.daos_array_read(array, daos_latest, &read_, &list_, event);
  };
}

}  // namespace datastage
