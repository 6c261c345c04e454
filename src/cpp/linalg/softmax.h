// The logistic and softmax functions, accurate in both tails.
#pragma once

#include "base/simd.h"

namespace pyprep {

// log(1 + x) for x >= 0. Eigen vectorises log but not log1p; the second term restores what the
// addition rounded away.
template <class X>
auto log_one_plus(const X& x) {
  return (1 + x).log() + (x - ((1 + x) - 1)) / (1 + x);
}

template <class Count>
Index argmax(const double* z, Count count) {
  Index best = 0;
  double highest = z[0];
  for (Index k = 1; k < count; ++k) {
    best = z[k] > highest ? k : best;
    highest = std::max(highest, z[k]);
  }
  return best;
}

// The softmax of each row of logits. The largest class is kept apart from the others, whose sum
// would vanish beside it.
struct Softmax {
  Indices top;  // The class with the largest logit.
  Array rest;   // The sum of exp(logit - largest) over the other classes.

  // Subtracts the largest logit from each row, and writes probabilities to `out`. Logits more than
  // `depth` below the largest count as that far, which keeps denormal numbers out.
  Softmax(MatrixMap logits, MatrixMap out, double depth = kInfinity)
      : top(logits.rows()), rest(logits.rows()) {
    simd::with_width(logits.cols(), [&](auto classes) {
      const Index n = logits.rows();
      for (Index i = 0; i < n; ++i) {
        double* z = logits.data() + i * classes;
        top[i] = argmax(z, classes);
        const double largest = z[top[i]];
        for (Index k = 0; k < classes; ++k) z[k] -= largest;
      }
      flat(out) = flat(logits).max(-depth).exp();
      for (Index i = 0; i < n; ++i) out(i, top[i]) = 0;
      for (Index i = 0; i < n; ++i) rest[i] = simd::short_row(&out(i, 0), classes).sum();
      const Array share = (1 + rest).inverse();
      for (Index i = 0; i < n; ++i) {
        simd::short_row(&out(i, 0), classes) *= share[i];
        out(i, top[i]) = share[i];
      }
    });
  }
};

}  // namespace pyprep
