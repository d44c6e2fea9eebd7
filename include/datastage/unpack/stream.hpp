#pragma once

#include <span>

#include "datastage/engine/engine.hpp"
#include "datastage/unpack/unpacked_files.hpp"

namespace datastage {

/// Collective over the world. Reads these of the lane's archives once, sends them as they are to every node,
/// and has each node unpack them as they arrive. That completes their contents. Without `files`, nothing is
/// written.
///
/// Inflating on one node alone would be no quicker, since one stream keeps only one core busy, and it would
/// put several times the bytes on the network.
void stream_archives(Engine& engine, Exchange& exchange, Archives& archives, std::span<Archive* const> due,
                     UnpackedFiles* files);

}  // namespace datastage
