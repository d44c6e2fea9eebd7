#include "datastage/comm/problems.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "datastage/sys/pack.hpp"

namespace datastage {

void Problems::add(std::string message) {
  const std::lock_guard lock{mutex_};
  ++count_;
  keep(std::move(message));
}

void Problems::clear() {
  count_ = 0;
  first_.clear();
}

void Problems::keep(std::string message) {
  first_.insert(std::move(message));
  if (first_.size() > kept_) first_.erase(std::prev(first_.end()));
}

void Problems::combine(Comm& comm) {
  count_ = comm.reduced(count_, Reduce::sum);
  if (count_ == 0) return;
  std::string mine;
  for (const std::string& message : std::exchange(first_, {})) pack(mine, message);
  const auto gathered = comm.gather(mine);
  for (const std::string_view message : unpack_texts(gathered)) keep(std::string{message});
}

std::string Problems::lines(std::string_view prefix) const {
  std::string text;
  for (const std::string& message : first_) text += fmt::format("{}{}\n", prefix, message);
  if (count_ > first_.size()) text += fmt::format("{}and {} more\n", prefix, count_ - first_.size());
  return text.substr(0, text.size() - 1);
}

}  // namespace datastage
