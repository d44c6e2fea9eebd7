#pragma once

#include "datastage/engine/chunk_io.hpp"
#include "datastage/engine/slot_pool.hpp"
#include "datastage/job/job.hpp"

namespace datastage {

// Reading and writing slots on the job's threads. Both calls return at once, and wake the job when the slot's
// count of unfinished tasks reaches 0. A task that fails has finished too.

void start_reading(Job& job, ChunkIo& io, const SlotPointer& slot);

/// Does nothing if it has begun already.
void start_writing(Job& job, ChunkIo& io, const SlotPointer& slot);

}  // namespace datastage
