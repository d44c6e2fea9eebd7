#pragma once

#include <vector>

#include "datastage/comm/mpi.hpp"

namespace datastage {

/// Requests that are waited for together.
class Requests {
 public:
  [[nodiscard]] MPI_Request* add() { return &requests_.emplace_back(MPI_REQUEST_NULL); }

  [[nodiscard]] bool are_complete() {
    if (requests_.empty()) return true;
    int flag = 0;
    check_mpi(MPI_Testall(mpi_count(requests_.size()), requests_.data(), &flag, MPI_STATUSES_IGNORE),
              "MPI_Testall");
    if (flag != 0) requests_.clear();
    return flag != 0;
  }

 private:
  std::vector<MPI_Request> requests_;
};

}  // namespace datastage
