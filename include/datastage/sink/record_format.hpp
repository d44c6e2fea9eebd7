#pragma once

#include <array>

#include "datastage/sink/record.hpp"

// What all versions of the record have in common, and the reader of the first.

namespace datastage {

/// The start of each lane's file.
struct RecordHeader {
  std::array<char, 16> magic{'d', 'a', 't', 'a', 's', 't', 'a', 'g', 'e', ' ', 'r', 'e', 'c', 'o', 'r', 'd'};
  std::uint32_t version = 2;
  std::uint32_t lanes = 0;
};

[[nodiscard]] File open_lane_file(const File& record, std::size_t lane, int flags);

/// As read_rows(), for a record that `written_lanes` lanes wrote in version 1. That kept no evidence, so the
/// rows prove nothing about the source. Their origin is a digest of the whole request.
[[nodiscard]] bool read_version_1(const File& record, std::size_t written_lanes, std::size_t lane,
                                  std::size_t lanes, const VisitRow& visit);

}  // namespace datastage
