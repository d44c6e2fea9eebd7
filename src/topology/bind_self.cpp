#include "datastage/topology/bind_self.hpp"

namespace datastage {

Binding bind_self(const BindRequest& /*request*/) { return {}; }

}  // namespace datastage
