#include "datastage/engine/slot_pool.hpp"

#include "datastage/sys/assert.hpp"

namespace datastage {

SlotPointer SlotPool::take(Chunk chunk) {
  ensure(!free_offsets_.empty(), "a slot is free");
  ensure(chunk.bytes() <= exchange_.sizing.slot_bytes, "a chunk fits its slot");
  auto slot = std::make_shared<Slot>();
  slot->chunk = std::move(chunk);
  slot->offset = free_offsets_.back();
  slot->bytes = exchange_.pool.subspan(slot->offset, exchange_.sizing.slot_bytes);
  free_offsets_.pop_back();
  return slot;
}

void SlotPool::reclaim_all() {
  free_offsets_.clear();
  for (std::size_t number = exchange_.sizing.slots; number > 0; --number) {
    free_offsets_.push_back((number - 1) * exchange_.sizing.slot_bytes);
  }
}

}  // namespace datastage
