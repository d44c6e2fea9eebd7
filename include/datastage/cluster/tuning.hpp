#pragma once

#include <vector>

namespace datastage {

/// What is known of a rank's NICs before MPI starts.
struct NicFacts {
  bool chosen = false;  ///< MPI has been told which to use.
  bool rdma = false;
};

/// While it lives, overrides those defaults of MPI and its libraries that are known to hurt.
/// What the user has set is kept.
class MpiDefaults {
 public:
  explicit MpiDefaults(NicFacts nics);
  MpiDefaults(const MpiDefaults&) = delete;
  ~MpiDefaults();

 private:
  void offer(const char* name, const char* value);

  std::vector<const char*> set_;
};

}  // namespace datastage
