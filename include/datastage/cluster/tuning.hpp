#pragma once

#include <vector>

namespace datastage {

/// While it lives, overrides those defaults of MPI and its libraries that are known to hurt.
/// What the user has set is kept.
class MpiDefaults {
 public:
  explicit MpiDefaults(bool nics_chosen);
  MpiDefaults(const MpiDefaults&) = delete;
  ~MpiDefaults();

 private:
  void offer(const char* name, const char* value);

  std::vector<const char*> set_;
};

}  // namespace datastage
