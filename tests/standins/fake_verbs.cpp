// Preloaded, it gives a process InfiniBand devices to bind to. Only the first caller sees them, so MPI finds
// none and runs on what the machine really has.
//
// FAKE_VERBS   the devices, separated by commas. "mlx5_1@2" lies in subnet 2, and "mlx5_1" in subnet 0

#include <infiniband/verbs.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#undef ibv_query_port

namespace {

std::vector<ibv_device> fake_devices;
std::vector<int> fake_subnets;

void make_fake_devices() {
  const char* listed = std::getenv("FAKE_VERBS");
  std::istringstream list{listed != nullptr ? listed : ""};
  for (std::string item; std::getline(list, item, ',');) {
    const std::size_t at = item.find('@');
    ibv_device& device = fake_devices.emplace_back();
    device.transport_type = IBV_TRANSPORT_IB;
    std::snprintf(device.name, sizeof device.name, "%s", item.substr(0, at).c_str());
    std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "/sys/class/infiniband/absent");
    fake_subnets.push_back(at == std::string::npos ? 0 : std::stoi(item.substr(at + 1)));
  }
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  static bool is_first_call = true;
  std::size_t count = 0;
  if (std::exchange(is_first_call, false)) {
    make_fake_devices();
    count = fake_devices.size();
  }
  auto** list = new ibv_device*[count + 1]();
  for (std::size_t index = 0; index < count; ++index) list[index] = &fake_devices[index];
  if (num_devices != nullptr) *num_devices = static_cast<int>(count);
  return list;
}
void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) { return new ibv_context{.device = device}; }
int ibv_close_device(ibv_context* context) {
  delete context;
  return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* device_attr) {
  device_attr->phys_port_cnt = 1;
  return 0;
}

int ibv_query_port(ibv_context* /*context*/, uint8_t /*port_num*/, _compat_ibv_port_attr* port_attr) {
  auto* port = reinterpret_cast<ibv_port_attr*>(port_attr);
  port->state = IBV_PORT_ACTIVE;
  port->link_layer = IBV_LINK_LAYER_INFINIBAND;
  return 0;
}

int ibv_query_gid(ibv_context* context, uint8_t /*port_num*/, int /*index*/, ibv_gid* gid) {
  gid->global.subnet_prefix = fake_subnets.at(context->device - fake_devices.data());
  return 0;
}

}  // extern "C"
