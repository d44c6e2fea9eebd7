#include <endian.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <filesystem>

#include "datastage/sys/handle.hpp"
#include "datastage/sys/proc.hpp"
#include "datastage/sys/text.hpp"
#include "datastage/topology/discover.hpp"

namespace datastage {
namespace {

using SysPath = std::filesystem::path;

SysPath interface_directory(const std::string& name) { return SysPath{"/sys/class/net"} / name; }

/// Sorted; none if the directory is missing.
std::vector<SysPath> sysfs_children(const SysPath& directory) {
  std::error_code missing;
  std::vector<SysPath> children{std::filesystem::directory_iterator{directory, missing}, {}};
  std::ranges::sort(children);
  return children;
}

/// The PCI function behind a device, through virtio, VLANs, bonds and bridges; "" if there is none.
std::string bus_id_behind(const SysPath& directory) {
  std::error_code missing;
  const SysPath device = std::filesystem::canonical(directory / "device", missing);
  for (SysPath path = device; path.has_relative_path(); path = path.parent_path()) {
    if (std::filesystem::read_symlink(path / "subsystem", missing).filename() == "pci") {
      return path.filename();
    }
  }
  for (const SysPath& child : sysfs_children(directory)) {
    if (!child.filename().string().starts_with("lower_")) continue;
    if (std::string bus_id = bus_id_behind(child); !bus_id.empty()) return bus_id;
  }
  return "";
}

double interface_gbps(const std::string& name) {
  const auto mbps = parse_number(read_attribute(interface_directory(name) / "speed"));
  return static_cast<double>(mbps.value_or(0)) / 1e3;
}

/// Every interface that has an IPv4 address, which is what the TCP transports of MPI libraries look for.
void add_interfaces(std::vector<Port>& ports) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  const Handle<ifaddrs, freeifaddrs> list{first};
  const auto ipv4 = [](const sockaddr* socket) {
    return be32toh(reinterpret_cast<const sockaddr_in*>(socket)->sin_addr.s_addr);
  };
  for (const ifaddrs* address = first; address != nullptr; address = address->ifa_next) {
    if (address->ifa_addr == nullptr || address->ifa_addr->sa_family != AF_INET) continue;
    const std::string name = address->ifa_name;
    const bool alias = name.find(':') != std::string::npos;
    if (alias || std::ranges::count(ports, name, &Port::device) > 0) continue;
    const SysPath directory = interface_directory(name);
    const std::string bus_id = bus_id_behind(directory);
    // A bridge with no NIC beneath it, such as docker0, leads to no other node.
    const bool is_bare_bridge = bus_id.empty() && !read_attribute(directory / "bridge/bridge_id").empty();
    const bool internal = (address->ifa_flags & IFF_LOOPBACK) != 0 || is_bare_bridge;
    ports.push_back({.device = name,
                     .fabric = internal ? Fabric::loopback : Fabric::ethernet,
                     .up = (address->ifa_flags & IFF_RUNNING) != 0,
                     .gbps = interface_gbps(name),
                     .subnet = fmt::format("{:08x}", ipv4(address->ifa_addr) & ipv4(address->ifa_netmask)),
                     .interface = name,
                     .bus_id = bus_id});
  }
}

void add_slingshot_ports(std::vector<Port>& ports) {
  for (const SysPath& directory : sysfs_children("/sys/class/cxi")) {
    const auto interfaces = sysfs_children(directory / "device/net");
    const std::string name = interfaces.empty() ? "" : interfaces.front().filename();
    ports.push_back({.device = directory.filename(),
                     .fabric = Fabric::slingshot,
                     .up = name.empty() || read_attribute(interface_directory(name) / "carrier") == "1",
                     .gbps = interface_gbps(name),
                     .interface = name,
                     .bus_id = bus_id_behind(directory)});
  }
}

/// The IP interface of a verbs port: named in its GID table on RoCE, else a sibling with its port number.
std::string interface_of_port(const SysPath& device, int number) {
  std::string name = read_attribute(device / fmt::format("ports/{}/gid_attrs/ndevs/0", number));
  if (name.empty()) name = read_attribute(device / "parent");
  for (const SysPath& child : sysfs_children(device / "device/net")) {
    if (name.empty() && read_attribute(child / "dev_port") == std::to_string(number - 1)) {
      name = child.filename();
    }
  }
  return name;
}

Fabric verbs_fabric(const ibv_device_attr& device, const ibv_port_attr& port, const SysPath& directory) {
  if (device.vendor_id == pci_vendor::amazon) return Fabric::efa;
  if (port.link_layer == IBV_LINK_LAYER_ETHERNET) return Fabric::roce;
  if (read_attribute(directory / "device/class").starts_with("0x0208")) return Fabric::omnipath;
  return Fabric::infiniband;
}

void add_verbs_device(std::vector<Port>& ports, ibv_device* device) {
  // MPI libraries reach iWARP cards by TCP, if at all. A device that cannot be opened is not this job's.
  if (device->transport_type == IBV_TRANSPORT_IWARP) return;
  // Cards with several planes have a further device, which carries only subnet management.
  if (std::string_view{ibv_get_device_name(device)}.starts_with("smi")) return;
  const Handle<ibv_context, ibv_close_device> context{ibv_open_device(device)};
  ibv_device_attr attributes{};
  if (!context || ibv_query_device(context.get(), &attributes) != 0) return;
  const SysPath directory = device->ibdev_path;
  for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
    ibv_port_attr link{};
    if (ibv_query_port(context.get(), static_cast<std::uint8_t>(number), &link) != 0) continue;
    // The kernel's rate also covers the newest speeds, which overflow `link.active_speed`.
    const std::string rate = read_attribute(directory / fmt::format("ports/{}/rate", number));
    Port port{.device = ibv_get_device_name(device),
              .number = number,
              .fabric = verbs_fabric(attributes, link, directory),
              .up = link.state == IBV_PORT_ACTIVE,
              .gbps = parse_decimal(rate.substr(0, rate.find(' '))).value_or(0),
              .interface = interface_of_port(directory, number),
              .bus_id = bus_id_behind(directory)};
    if (port.bus_id.empty() && !port.interface.empty()) {
      port.bus_id = bus_id_behind(interface_directory(port.interface));  // Soft-RoCE
    }
    if (ibv_gid gid{}; ibv_query_gid(context.get(), static_cast<std::uint8_t>(number), 0, &gid) == 0) {
      port.subnet = fmt::format("{:016x}", be64toh(gid.global.subnet_prefix));
    }
    ports.push_back(port);
  }
}

}  // namespace

std::vector<Port> discover_ports() {
  std::vector<Port> ports;
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> devices{ibv_get_device_list(&count)};
  for (int at = 0; devices && at < count; ++at) add_verbs_device(ports, devices.get()[at]);
  add_slingshot_ports(ports);
  add_interfaces(ports);
  for (Port& port : ports) {
    if (port.fabric != Fabric::roce) continue;
    const auto interface = std::ranges::find(ports, port.interface, &Port::name);
    port.subnet = interface == ports.end() ? "" : interface->subnet;
  }
  return ports;
}

}  // namespace datastage
