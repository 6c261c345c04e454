#include "machine.h"

#include <benchmark/benchmark.h>

#include <chrono>

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"

namespace pyprep::bench {
namespace {

constexpr Index kChunks = 64, kChunkSize = 1 << 19;
constexpr double kBytes = volume(kChunks, kChunkSize, sizeof(double));

// The shortest of several runs, in seconds.
template <class Task>
double best_time(Task&& task) {
  using Clock = std::chrono::steady_clock;
  double best = kInfinity;
  for (int run = 0; run < 7; ++run) {
    const auto start = Clock::now();
    parallel_for(kChunks, task);
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

Matrix large_array() { return allocate_zeros(kChunks, kChunkSize, "the memory probe"); }

}  // namespace

double read_limit() {
  const Matrix m = large_array();
  return kBytes / best_time([&](Index i) {
           // One stream leaves the prefetchers idle part of the time.
           const auto quarter = [&](Index q) {
             return m.row(i).segment(q * kChunkSize / 4, kChunkSize / 4);
           };
           double sum = (quarter(0) + quarter(1) + quarter(2) + quarter(3)).sum();
           benchmark::DoNotOptimize(sum);
         });
}

double copy_limit() {
  const Matrix from = large_array();
  Matrix to = large_array();
  return 2 * kBytes / best_time([&](Index i) { to.row(i) = from.row(i); });
}

template <class T>
double arithmetic_limit() {
  constexpr int kChains = 12, kSteps = 200000;  // Enough chains to hide the latency.
  const double seconds = best_time([](Index i) {
    const auto half = simd::broadcast<T>(0.5), one = simd::broadcast<T>(1);
    simd::Packet<T> sums[kChains];
    simd::unroll<kChains>([&](auto c) { sums[c] = simd::broadcast(static_cast<T>(i + c)); });
    for (int step = 0; step < kSteps; ++step) {
      simd::unroll<kChains>([&](auto c) { sums[c] = simd::pmadd(sums[c], half, one); });
    }
    T out[kChains * simd::kWidth<T>];
    simd::unroll<kChains>([&](auto c) { simd::store(out + c * simd::kWidth<T>, sums[c]); });
    benchmark::DoNotOptimize(out);
  });
  return volume(2, kChunks, kSteps, kChains, simd::kWidth<T>) / seconds;
}

template double arithmetic_limit<float>();
template double arithmetic_limit<double>();

}  // namespace pyprep::bench
