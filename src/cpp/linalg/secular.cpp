// The eigenvalues are the roots of f(x) = 1 + sum of weight / (pole - x), one after each pole. They
// are found by the "middle way" of Li (1993), several at a time in the lanes of a register. Each is
// held as an offset from its nearest pole, so that all its distances from poles keep their digits.
#include "linalg/secular.h"

#include <cmath>

#include "base/host.h"
#include "base/parallel.h"
#include "base/simd.h"
#include "linalg/eigh.h"
#include "stats/moments.h"

namespace pyprep {
namespace {

constexpr int kLanes = simd::kWidth<double>;
constexpr int kMostSteps = 200;  // Most roots take four.

using Lanes = Eigen::Array<double, kLanes, 1>;

// The sums that make up f and its slope, from the poles below and above each point.
struct Sums {
  Lanes below = Lanes::Zero(), above = Lanes::Zero();
  Lanes slope_below = Lanes::Zero(), slope_above = Lanes::Zero();

  Lanes value() const { return 1 + below + above; }
};

PYPREP_FLATTEN Sums evaluate(const Array& poles, const Array& weights, Lanes origin, Lanes offset) {
  Sums sums;
  for (Index j = 0; j < poles.size(); ++j) {
    const Lanes inverse = ((poles[j] - origin) - offset).inverse(), term = weights[j] * inverse;
    const Lanes below = term.min(0.0), above = term.max(0.0);
    sums.below += below;
    sums.above += above;
    sums.slope_below += below * inverse;
    sums.slope_above += above * inverse;
  }
  return sums;
}

// The root between them of constant + s / (left - x) + t / (right - x), where one pole is zero.
double root_of_model(double constant, double s, double t, double left, double right) {
  const double a = constant * (left + right) + s + t, b = s * right + t * left;
  const double lean = constant * (right - left) - s + t, root = std::sqrt(lean * lean + 4 * s * t);
  return (a > 0 ? 2 * b : a - root) / (a > 0 ? a + root : 2 * constant);
}

// For the roots after poles `first` and the next few. Lanes beyond the last repeat it.
PYPREP_FLATTEN void find_roots(const Array& poles, const Array& weights, Index first,
                               Array& origins, Array& offsets) {
  const Index size = poles.size();
  Lanes lower, upper, gap, s, t;
  for (int l = 0; l < kLanes; ++l) {
    const Index i = std::min(first + l, size - 1);
    const bool last = i + 1 == size;  // A pole without weight stands in for the one above it.
    lower[l] = poles[i];
    upper[l] = last ? poles[i] : poles[i + 1];
    gap[l] = last ? 2.5 * weights.sum() : upper[l] - lower[l];
    s[l] = weights[i];
    t[l] = last ? 0 : weights[i + 1];
  }
  // The middle tells the nearer pole. The first model holds both, and takes the others as constant.
  const Lanes middle = evaluate(poles, weights, lower, gap / 2).value();
  Lanes origin, left, right, low, high, offset;
  const auto within = [&](int l, double x) {
    return low[l] < x && x < high[l] ? x : (low[l] + high[l]) / 2;
  };
  for (int l = 0; l < kLanes; ++l) {
    const bool from_above = middle[l] < 0;
    origin[l] = from_above ? upper[l] : lower[l];
    low[l] = left[l] = from_above ? -gap[l] : 0;
    high[l] = right[l] = from_above ? 0 : gap[l];
    const double constant = middle[l] + 2 * (s[l] - t[l]) / gap[l];
    offset[l] = within(l, root_of_model(constant, s[l], t[l], left[l], right[l]));
  }
  const double rounding = kEpsilon * (4 + std::sqrt(volume(size)) / 2);
  for (int step = 0, open = 1; open > 0; ++step) {
    require_convergence(step < kMostSteps);
    const Sums sums = evaluate(poles, weights, origin, offset);
    const Lanes f = sums.value(), to_left = left - offset, to_right = right - offset;
    const Lanes pull_left = to_left * sums.slope_below, pull_right = to_right * sums.slope_above;
    const Lanes noise = rounding * (1 + sums.above - sums.below);
    open = 0;
    for (int l = 0; l < kLanes; ++l) {
      low[l] = f[l] < 0 ? offset[l] : low[l];
      high[l] = f[l] < 0 ? high[l] : offset[l];
      const double next =
          root_of_model(f[l] - pull_left[l] - pull_right[l], to_left[l] * pull_left[l],
                        to_right[l] * pull_right[l], left[l], right[l]);
      const bool moves =
          (std::abs(f[l]) > noise[l]) & (high[l] - low[l] > 2 * kEpsilon * std::abs(offset[l]));
      offset[l] = moves ? within(l, next) : offset[l];
      open += moves;
    }
  }
  const Index count = std::min<Index>(kLanes, size - first);
  origins.segment(first, count) = origin.head(count);
  offsets.segment(first, count) = offset.head(count);
}

}  // namespace

Matrix solve_rank_one(Vector& given, const Vector& z, double rho, Index count) {
  const Index size = given.size();
  const double unit = inverse_unit(std::max(given.cwiseAbs().maxCoeff(), rho));
  const Array poles = unit * given, weights = unit * rho * z.array().square();
  Array origins(size), offsets(size);
  for_ranges(size, 1.5 * volume(size) + 50, [&](Range some) {
    some.in_steps(kLanes, [&](Range r) { find_roots(poles, weights, r.begin, origins, offsets); });
  });
  given = (origins + offsets) / unit;

  // The z for which the computed roots are exact makes the vectors orthogonal (Gu and Eisenstat,
  // 1995).
  Array exact = (origins - poles) + offsets;
  for_ranges(size, 0.3 * volume(size), [&](Range some) {
    const auto own = poles.segment(some.begin, some.size());
    Array ratios(some.size());
    for (Index i = 0; i < size; ++i) {
      ratios = ((own - origins[i]) - offsets[i]) / (own - poles[i]);
      if (some.begin <= i && i < some.end) ratios[i - some.begin] = 1;
      exact.segment(some.begin, some.size()) *= ratios;
    }
  });
  exact = exact.sqrt() * z.array().sign();
  Matrix vectors = allocate(count, size, "an eigendecomposition");
  for_ranges(count, 0.5 * volume(size), [&](Range some) {
    for (Index at = some.begin; at < some.end; ++at) {
      const Index i = size - count + at;
      auto row = flat(rows_of(vectors, {at, at + 1}));
      row = exact / ((poles - origins[i]) - offsets[i]);
      row *= 1 / row.matrix().norm();
    }
  });
  return vectors;
}

}  // namespace pyprep
