#include "datastage/sys/thread_pool.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <latch>
#include <set>

using namespace datastage;

TEST_CASE("a thread pool covers each index once") {
  ThreadPool pool{4};
  for (const std::size_t count : {0, 1, 6, 7, 8, 1000}) {
    std::vector<int> visits(count);
    pool.for_runs(count, 7, [&](std::size_t begin, std::size_t end) {
      for (std::size_t index = begin; index < end; ++index) ++visits.at(index);
    });
    CHECK((visits == std::vector(count, 1)));
  }
}

TEST_CASE("a thread pool works on as many threads as it may") {
  constexpr std::size_t threads = 5;
  ThreadPool pool{threads};
  std::latch all_running{threads};
  std::vector<std::thread::id> ids(100);
  pool.for_each(ids.size(), [&](std::size_t index) {
    if (index < threads) all_running.arrive_and_wait();
    ids[index] = std::this_thread::get_id();
  });
  CHECK(std::set(ids.begin(), ids.end()).size() == threads);
}

TEST_CASE("an exception or a cancellation stops a thread pool's loop") {
  ThreadPool pool{3};
  std::atomic<int> calls{0};
  const auto fail = [&](std::size_t /*index*/) {
    ++calls;
    throw std::runtime_error{"failed"};
  };
  CHECK_THROWS_WITH(pool.for_each(1000, fail), "failed");
  CHECK(calls.exchange(0) <= 3);
  pool.cancel();
  CHECK_THROWS_AS(pool.for_each(1000, fail), ThreadPool::Cancelled);
  CHECK(calls == 0);
}

TEST_CASE("a thread pool finishes its queue in order before it ends") {
  std::vector<int> order;
  std::latch queued{1};
  {
    ThreadPool pool{1};
    pool.submit([&] { queued.wait(); });
    for (int number = 0; number < 100; ++number) pool.submit([&order, number] { order.push_back(number); });
    CHECK_FALSE(pool.idle());
    queued.count_down();
  }
  CHECK(order.size() == 100);
  CHECK(std::ranges::is_sorted(order));
}
