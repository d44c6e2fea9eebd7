#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Values as bytes, for messages between ranks of one build on one kind of machine.

namespace datastage {

template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_convertible_v<T, std::string_view>;

template <Plain T>
[[nodiscard]] std::string_view as_text(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// The reverse of as_text().
template <Plain T>
[[nodiscard]] std::vector<T> values_in(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), std::span{values}.size_bytes());
  return values;
}

inline void pack_one(std::string& out, const Plain auto& value) { out += as_text(std::span{&value, 1}); }

inline void pack_one(std::string& out, std::string_view text) {
  pack_one(out, std::uint64_t{text.size()});
  out += text;
}

void pack(std::string& out, const auto&... values) { (pack_one(out, values), ...); }

[[nodiscard]] std::string packed(const auto&... values) {
  std::string out;
  pack(out, values...);
  return out;
}

/// Reads back what pack() wrote, in the same order.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_{bytes} {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  void operator()(auto&... values) { (take(values), ...); }

 private:
  std::string_view next(std::size_t count) {
    if (count > rest_.size()) throw std::length_error{"a message between ranks is cut short"};
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }
  void take(Plain auto& value) { std::memcpy(&value, next(sizeof value).data(), sizeof value); }
  void take(std::string_view& text) {
    std::uint64_t size = 0;
    take(size);
    text = next(size);
  }
  void take(std::string& text) {
    std::string_view view;
    take(view);
    text = view;
  }

  std::string_view rest_;
};

/// All texts, where each of `parts` holds any number that pack() wrote. They point into `parts`.
[[nodiscard]] inline std::vector<std::string_view> unpack_texts(const std::vector<std::string>& parts) {
  std::vector<std::string_view> texts;
  for (const std::string& part : parts) {
    for (Unpacker unpack{part}; !unpack.empty();) unpack(texts.emplace_back());
  }
  return texts;
}

}  // namespace datastage
