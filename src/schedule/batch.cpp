#include "datastage/schedule/batch.hpp"

#include "datastage/sys/pack.hpp"

namespace datastage {

std::string pack_batch(const Batch& batch) {
  return packed(as_text(std::span{batch.orders}), as_text(std::span{batch.shipments}),
                as_text(std::span{batch.notices}), batch.lists, batch.retired_lists, batch.is_last);
}

Batch unpack_batch(std::string_view bytes) {
  Batch batch;
  std::string_view orders;
  std::string_view shipments;
  std::string_view notices;
  Unpacker{bytes}(orders, shipments, notices, batch.lists, batch.retired_lists, batch.is_last);
  batch.orders = values_in<Order>(orders);
  batch.shipments = values_in<Shipment>(shipments);
  batch.notices = values_in<Notice>(notices);
  return batch;
}

}  // namespace datastage
