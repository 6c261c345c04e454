// The core's kernels, each against the limit of the machine that binds it.
#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/random.h"
#include "linalg/cholesky.h"
#include "linalg/design.h"
#include "linalg/pca.h"
#include "linalg/rescale.h"
#include "machine.h"

namespace pyprep::bench {
namespace {

using benchmark::State;

struct Limit {
  const char* unit;
  double per_second = 0;
};

Limit reading{"GB/s"}, copying{"GB/s"}, float64{"GFLOP/s"}, float32{"GFLOP/s"};

// `work` is the bytes moved or the operations done by one call.
template <class Kernel>
void measure(State& state, double work, const Limit& limit, Kernel&& kernel) {
  using Clock = std::chrono::steady_clock;
  kernel();
  const auto start = Clock::now();
  for ([[maybe_unused]] auto _ : state) kernel();
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  const double rate = work * volume(state.iterations()) / elapsed.count();
  state.counters[limit.unit] = rate / 1e9;
  state.counters["%limit"] = 100 * rate / limit.per_second;
}

Matrix noise(Index rows, Index cols) {
  Matrix m = allocate(rows, cols, "the benchmark's data");
  for (Index i = 0; i < m.size(); ++i) m.data()[i] = random_unit(i) - 0.5;
  return m;
}

// 256 MB, with the width and the order that the benchmark's arguments give.
Table large_table(const State& state) {
  const Index cols = state.range(0), rows = 32'000'000 / cols;
  return state.range(1) ? Table::owning(noise(cols, rows), true) : Table::owning(noise(rows, cols));
}

double bytes(const Table& x) { return x.entries() * sizeof(double); }

void moments(State& state) {
  const Table x = large_table(state);
  measure(state, bytes(x), reading, [&] { column_moments(x, nullptr, Missing::kRefuse); });
}

void standardize(State& state) {
  const Table x = large_table(state);
  const Array center = Array::Constant(x.cols, 0.1), divisor = Array::Constant(x.cols, 0.3);
  const AffineMap map{x.cols, x.cols, center.data(), {}, divisor.data()};
  const bool by_rows = x.row_major();
  Matrix out = by_rows ? noise(x.rows, x.cols) : noise(x.cols, x.rows);
  measure(state, 2 * bytes(x), copying,
          [&] { rescale_columns(x, map, {}, target(out).transposed_if(!by_rows)); });
}

void project_on_two(State& state) {
  const Table x = large_table(state);
  const Matrix center = noise(1, x.cols), axes = noise(2, x.cols);
  const AffineMap map{x.cols, 2, center.data(), view(axes)};
  Matrix out = noise(x.rows, 2);
  measure(state, bytes(x) + volume(out.size(), sizeof(double)), reading,
          [&] { apply_maps(x, {map}, Response::kScores, out.data()); });
}

// X'X v: the pass over the data that the solvers repeat.
void round_trip(State& state) {
  const Table x = large_table(state);
  const Design design(x);
  const Matrix v = noise(x.cols, 1);
  measure(state, bytes(x), reading, [&] { design.gram_times(false, view(v)); });
}

// Only one triangle is counted.
void covariance_matrix(State& state) {
  const Table x = large_table(state);
  const Sample sample{x, column_moments(x, nullptr, Missing::kRefuse)};
  measure(state, volume(x.rows, x.cols, x.cols + 1), float64, [&] { covariance(sample, 1); });
}

template <class T>
void product(State& state) {
  const Index m = state.range(0), k = state.range(1), n = state.range(2);
  const MatrixOf<T> a = noise(m, k).cast<T>(), b = noise(k, n).cast<T>();
  Matrix c = noise(m, n);
  measure(state, volume(2, m, k, n), std::is_same_v<T, float> ? float32 : float64,
          [&] { multiply_add(target(c), view(a), view(b)); });
}

void cholesky(State& state) {
  const Index n = state.range(0);
  const Matrix a = gram(view(noise(2 * n, n)));
  measure(state, volume(n, n, n) / 3, float64, [&] { Cholesky{a}; });
}

auto* add(const char* name, void (*run)(State&)) {
  return benchmark::RegisterBenchmark(name, run)->UseRealTime()->Unit(benchmark::kMillisecond);
}

void add_kernels() {
  for (auto* b : {add("moments", moments), add("standardize", standardize),
                  add("project_on_two", project_on_two), add("round_trip", round_trip),
                  add("covariance", covariance_matrix)}) {
    b->ArgNames({"cols", "fortran"})->ArgsProduct({{13, 100, 784}, {0, 1}});
  }
  for (auto* b :
       {add("product_float64", product<double>), add("product_float32", product<float>)}) {
    b->ArgNames({"m", "k", "n"})->Args({20000, 784, 10})->Args({20000, 784, 50});
    b->Args({1000, 1000, 1000});
  }
  add("cholesky", cholesky)->Arg(100)->Arg(784)->Arg(2000);
}

void measure_limits() {
  const auto record = [](const char* name, Limit& limit, double per_second) {
    limit.per_second = per_second;
    benchmark::AddCustomContext(name, std::to_string(per_second / 1e9) + " " + limit.unit);
  };
  record("limit, read", reading, read_limit());
  record("limit, copy", copying, copy_limit());
  record("limit, float64", float64, arithmetic_limit<double>());
  record("limit, float32", float32, arithmetic_limit<float>());
}

}  // namespace
}  // namespace pyprep::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  const char* requested = std::getenv("OMP_NUM_THREADS");
  pyprep::set_thread_count(requested ? std::atoi(requested)
                                     : static_cast<int>(std::thread::hardware_concurrency()));
  benchmark::AddCustomContext("threads", std::to_string(pyprep::thread_count()));
  benchmark::AddCustomContext("instructions", Eigen::SimdInstructionSetsInUse());
  pyprep::bench::measure_limits();
  pyprep::bench::add_kernels();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
