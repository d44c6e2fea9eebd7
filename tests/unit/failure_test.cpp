#include "datastage/job/failure.hpp"

#include <doctest/doctest.h>

using namespace datastage;

TEST_CASE("failures that differ only in numbers are grouped by host") {
  std::vector<Failure> failures;
  for (int rank = 0; rank < 4000; ++rank) {
    failures.push_back({Exit::destination, "gpu" + std::to_string(rank / 2), WorldRank{rank}, PhaseId::survey,
                        "only " + std::to_string(rank) + " bytes are free"});
  }
  CHECK(summarize(failures).message ==
        "datastage: error on gpu0 (rank 0, phase survey): only 0 bytes are free\n  likewise on gpu[1-1999]");
}

TEST_CASE("a cause comes before the stall that it led to and sets the status") {
  const Outcome outcome = summarize({{Exit::transport, "n0", WorldRank{0}, PhaseId::move, "no progress"},
                                     {Exit::source, "n1", WorldRank{1}, PhaseId::move, "cannot read"}});
  CHECK(outcome.status == Exit::source);
  CHECK(outcome.message ==
        "datastage: error on n1 (rank 1, phase move): cannot read\n"
        "datastage: error on n0 (rank 0, phase move): no progress");
}

TEST_CASE("beyond ten different failures only hosts are named") {
  std::vector<Failure> failures;
  for (int rank = 0; rank < 26; ++rank) {
    failures.push_back({Exit::source,
                        "n" + std::to_string(rank),
                        WorldRank{rank},
                        PhaseId::walk,
                        {static_cast<char>('a' + rank)}});
  }
  CHECK(summarize(failures).message.ends_with("phase walk): j\ndatastage: other errors on n[10-25]"));
}
