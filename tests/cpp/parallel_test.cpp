#include "base/parallel.h"

#include <atomic>
#include <thread>

#include "base/host.h"
#include "glm/fit.h"
#include "linalg/pca.h"
#include "reference.h"

namespace pyprep::test {
namespace {

using Pool = Threaded;

Index sum_below(Index count) {
  std::atomic<Index> sum{0};
  parallel_for(count, [&](Index i) { sum += i; });
  return sum;
}

TEST_F(Pool, RangesCoverEachIndexOnce) {
  for (const Index size : {0, 1, 17, 10007}) {
    std::vector<int> visits(size);
    for_ranges(size, 1e4, [&](Range r) {
      for (Index i = r.begin; i < r.end; ++i) ++visits[i];
    });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), size);
  }
}

TEST_F(Pool, MergesInTaskOrder) {
  Index next = 0;
  parallel_reduce(
      500, [](Index i) { return i; }, [&](Index, Index value) { EXPECT_EQ(value, next++); });
  EXPECT_EQ(next, 500);
}

TEST_F(Pool, RethrowsFromAWorkerAndCarriesOn) {
  std::atomic<bool> thrown{false};
  const auto task = [&](Index) {
    if (on_pool_thread()) {
      thrown = true;
      throw std::domain_error("from a worker");
    }
    while (!thrown) std::this_thread::yield();
  };
  EXPECT_THROW(parallel_for(50, task), std::domain_error);
  EXPECT_EQ(sum_below(100), 4950);
}

TEST_F(Pool, NestedLoopsStayOnTheirThread) {
  std::atomic<int> stayed{0};
  parallel_for(8, [&](Index) {
    const auto outer = std::this_thread::get_id();
    parallel_for(8, [&](Index) { stayed += std::this_thread::get_id() == outer; });
  });
  EXPECT_EQ(stayed, 64);
}

TEST_F(Pool, ServesConcurrentCallersWhileItIsResized) {
  std::vector<std::thread> callers;
  for (int t = 0; t < 4; ++t) {
    callers.emplace_back([t] {
      for (int round = 0; round < 100; ++round) {
        set_thread_count(1 + (t + round) % 6);
        EXPECT_EQ(sum_below(100), 4950);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
}

TEST_F(Pool, InterruptAbandonsTheLoop) {
  host().check_interrupt = [] { throw std::domain_error("interrupted"); };
  const auto wait = [](Index) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
  EXPECT_THROW(parallel_for(30000, wait), std::domain_error);
  host() = {};
}

void expect_same_bits_on_any_threads(const Matrix& m) {
  std::vector<std::int32_t> labels(m.rows());
  for (Index i = 0; i < m.rows(); ++i) labels[i] = m(i, 0) > 0 ? 2 : i % 3;
  Loss loss;
  loss.outputs = 3;
  loss.labels = labels.data();
  PcaOptions pca;
  pca.n_components = 5;
  FitOptions fit;
  fit.path = {{0, 1}, {5, 0}};
  for (const Table& x : every_storage(m)) {
    const auto results = [&](int threads) {
      set_thread_count(threads);
      const Sample sample{x, column_moments(x, nullptr, Missing::kRefuse)};
      return std::vector<Matrix>{covariance(sample, 1), principal_axes(sample, pca).components,
                                 fit_path(x, sample.moments, loss, fit).models};
    };
    const auto serial = results(1);
    for (const int threads : {2, 5}) {
      const auto threaded = results(threads);
      for (Index i = 0; i < length(serial); ++i) EXPECT_TRUE(close(threaded[i], serial[i], 0));
    }
  }
}

TEST_F(Pool, ThreadCountChangesNoBit) { expect_same_bits_on_any_threads(sparse_noise(8000, 40)); }

// Wide enough for integer products and quasi-Newton steps.
TEST_F(Pool, ThreadCountChangesNoBitOnCounts) {
  expect_same_bits_on_any_threads((sparse_noise(2100, 150) * 5).array().rint());
}

}  // namespace
}  // namespace pyprep::test
