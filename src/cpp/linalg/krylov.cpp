#include "linalg/krylov.h"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "linalg/basis.h"

namespace pyprep {
namespace {

constexpr Index kMostSteps = 20000;

// Narrow blocks need the fewest products in all, wide ones make each product cheaper.
Index block_size(const OperatorTraits& op, Index k) {
  const Index least = k <= 24 ? 4 : k <= 120 ? 8 : 12;
  // Where products take the time, spare lanes in a register are free.
  const Index full = round_up(least, simd::kWidth<double>);
  const bool free = op.cost(full) < 1.1 * op.cost(least) && op.cost(full) > 2000 * volume(op.size);
  return free ? full : least;
}

Index capacity_for(Index k, Index block) { return round_up(2 * k + 16 * block, block); }

double step_cost(const OperatorTraits& op, Index basis, Index block) {
  return op.cost(block) +
         volume(op.size, basis + 8 * block) * (kReadCost + 2 * narrow_product_cost(block));
}

// The largest ratio of a residual to what it may be.
double worst_excess(const Vector& values, const Array& residuals, Index k,
                    const KrylovOptions& options) {
  const double tolerance = options.tolerance, top = std::abs(values[0]),
               locked = options.largest_locked;
  // Products with a deflated operator still carry rounding from the whole one.
  const double rounding = 1e-14 * std::max(top, std::sqrt(top * locked)) + 1e-29 * locked;
  const double last = std::max(values[k - 1], 0.0);
  double worst = 0;
  for (Index i = 0; i < k; ++i) {
    const double value = std::max(values[i], 0.0);
    const double gap = std::min(values[i] - values[i + 1], i ? values[i - 1] - values[i] : value);
    // A residual r in this pair leaks r^2 / value into the smaller ones.
    const double allowed = std::min(tolerance * std::clamp(10 * gap, 0.01 * value, value),
                                    1e3 * tolerance * std::sqrt(value * last));
    if (residuals[i] > 0) worst = std::max(worst, residuals[i] / std::max(allowed, rounding));
  }
  return worst;
}

// By the Chebyshev bound. Ritz values overstate the gap, so this errs on the low side.
double steps_left(const Vector& values, Index k, Index block, double excess) {
  const double next = std::max(values[k + block - 1], 1e-300);
  return std::log(excess) / std::acosh(1 + 2 * std::max(values[k - 1] / next - 1, 1e-4));
}

// Gaps take many steps to show, but after three the leading Ritz values tell whether they stand out
// from the mean eigenvalue.
bool looks_flat(const Matrix& projected, Index size, double trace, Index k, Index block) {
  const double mean = (trace - projected.trace()) / volume(size - projected.rows());
  return eigh(projected, block).values[std::min(k, block) - 1] <= 5 * mean;
}

// A block of b vectors finds at most b copies of an eigenvalue, so b copies may mean more.
bool may_hide_copies(const Vector& values, Index k, Index block, double locked) {
  for (Index i = 0; i + block < k && values[i] > 1e-28 * locked; ++i) {
    const double close = 1e-7 * values[i] + 1e-13 * values[0];
    if (values[i] - values[i + block - 1] <= close && values[i] - values[k - 1] > close) {
      return true;
    }
  }
  return false;
}

// Orthogonality is lost a little more at each step, towards the vectors that have converged, which
// lie early in the basis. Returns how many basis vectors to project out, given the overlaps with
// them: none until those of some column exceed what is harmless.
Index drifted(const Matrix& overlaps, const Array& harmless) {
  if ((squared_column_norms(overlaps) <= harmless.square()).all()) return 0;
  Index count = overlaps.rows();
  while ((overlaps.row(count - 1).transpose().array().abs() < 1e-3 * harmless).all() && count > 1)
    --count;
  return count;
}

std::optional<Eigenpairs> lanczos(const SymmetricOperator& op, Index k, Index block,
                                  const KrylovOptions& options, double& spent) {
  const Index locked = options.locked.cols, capacity = capacity_for(k, block);
  // The locked vectors lead the basis, so that one projection deals with both.
  Matrix storage = allocate(op.size, locked + capacity, "a Krylov basis");
  if (locked > 0) storage.leftCols(locked) = options.locked.eigen();
  const auto basis = [&](Index begin, Index end) {
    return view(storage).col_range({locked + begin, locked + end});
  };
  const auto store = [&](const Matrix& vectors, Index first) {
    for_ranges(op.size, 8 + volume(vectors.cols()), [&](Range rows) {
      rows_of(storage, rows).middleCols(locked + first, vectors.cols()) = rows_of(vectors, rows);
    });
  };
  Matrix projected = Matrix::Zero(capacity, capacity);
  Matrix next = random_matrix(op.size, block, locked);
  orthonormalize(next, options.locked);
  Matrix coupled(op.size, 0);  // The last basis vectors, to which the next block is coupled.
  Index size = 0, next_check = 0;

  for (Index step = 0; step < kMostSteps; ++step) {
    project_out(next, options.locked);  // The least trace of those would pass for an eigenvalue.
    store(next, size);
    Matrix image = op.times(view(next));
    size += block;
    // The three-term recurrence removes nearly everything; a full pass then finds the rounding.
    Matrix column = Matrix::Zero(size, block);
    column.middleRows(size - block - coupled.cols(), coupled.cols()) =
        project_out(image, view(coupled));
    column.bottomRows(block) = project_out(image, view(next));
    const Matrix rest = multiply(basis(-locked, size).transposed(), view(image));
    Matrix overlap = gram(view(image));
    const double harmless = locked > 0 ? 0 : 1e-2 * options.tolerance;
    if (const Index count = drifted(rest, harmless * overlap.diagonal().cwiseSqrt()); count > 0) {
      multiply_add(target(image), basis(-locked, count - locked),
                   view(Matrix(-rest.topRows(count))));
      overlap = gram(view(image));
    }
    if (!op.float32) column += rest.bottomRows(size);  // Noise there would stall the residuals.
    projected.block(0, size - block, size, block) = column;
    projected.block(size - block, 0, block, size) = column.transpose();
    const bool clean = (squared_column_norms(rest) <= overlap.diagonal().array()).all();
    coupled = std::exchange(next, std::move(image));
    orthonormalize(next, basis(-locked, size), clean);

    const double cost = step_cost(op, locked + size, block);
    spent += cost;
    if (step == 2 && options.trace > 0 &&
        flat_krylov_cost(op, k, options.tolerance) > options.budget &&
        looks_flat(projected.topLeftCorner(size, size), op.size, options.trace, k, block)) {
      return std::nullopt;
    }
    const bool full = size + block > capacity;
    const double check = 2 * eigh_cost(size, size) / cost;  // In steps.
    const bool due = size >= k + 2 * block && step >= next_check && volume(step) >= 3 * check;
    if (!full && !due) continue;
    spent += check * cost;
    const Eigenpairs ritz = eigh(projected.topLeftCorner(size, size), size);
    const Matrix tail = ritz.vectors.bottomLeftCorner(block, k);
    const Array residuals = multiply(view(overlap), view(tail))
                                .cwiseProduct(tail)
                                .colwise()
                                .sum()
                                .cwiseMax(0)
                                .cwiseSqrt();
    const double excess = worst_excess(ritz.values, residuals, k, options);
    const bool done = excess <= 1 || std::max(ritz.values[k - 1], 0.0) + residuals[k - 1] <
                                         options.least_share * ritz.values[0];
    const double left = steps_left(ritz.values, k, block, excess);
    if (!done && (spent > 2 * options.budget || left * cost > options.budget / 1.5)) {
      return std::nullopt;
    }
    // The interval weighs the checks to come against the steps that may overshoot.
    const double horizon = std::clamp(left, 1.0, volume(step + 1));
    next_check = step + std::lround(std::sqrt(8 * horizon * check));
    if (!done && !full) continue;
    const Index keep = done ? k : capacity - round_up((capacity - k) * 2 / 3, block);
    Matrix vectors = multiply(basis(0, size), view(ritz.vectors).col_range({0, keep}));
    if (done) orthonormalize(vectors, options.locked);
    if (done) return Eigenpairs{ritz.values.head(k), std::move(vectors)};
    store(vectors, 0);
    projected.setZero();
    projected.diagonal().head(keep) = ritz.values.head(keep);
    size = keep;
    coupled = std::move(vectors);
  }
  throw std::runtime_error("The Lanczos iteration did not converge.");
}

bool fits(const OperatorTraits& op, Index k, Index block, Index locked) {
  return k > 0 && locked + capacity_for(k, block) + 2 * block <= op.size;
}

}  // namespace

std::optional<Eigenpairs> krylov_eigh(const SymmetricOperator& op, Index k,
                                      const KrylovOptions& options) {
  double spent = 0;
  for (Index block = block_size(op, k); fits(op, k, block, options.locked.cols); block *= 2) {
    auto pairs = lanczos(op, k, block, options, spent);
    if (!pairs || !may_hide_copies(pairs->values, k, block, options.largest_locked)) return pairs;
  }
  return std::nullopt;
}

double krylov_cost(const OperatorTraits& op, Index k) {
  const Index block = block_size(op, k), size = capacity_for(k, block);
  if (!fits(op, k, block, 0)) return kInfinity;
  const double steps = 6 + 2.5 * volume(k) / volume(block);
  const Index reached = std::min(size, static_cast<Index>(steps) * block);
  return steps * step_cost(op, size / 2, block) + 5 * eigh_cost(reached, reached);
}

// Gaps there shrink as size^(-2/3).
double flat_krylov_cost(const OperatorTraits& op, Index k, double tolerance) {
  const Index block = block_size(op, k), capacity = capacity_for(k, block);
  const double steps = 0.3 * std::cbrt(volume(op.size)) * std::log(100 / tolerance) +
                       2.5 * volume(k) / volume(block);
  const double restarts = 1.5 * steps * volume(block) / volume(capacity - k);
  return steps * step_cost(op, 2 * capacity / 3, block) +
         3 * restarts * eigh_cost(capacity, capacity);
}

}  // namespace pyprep
