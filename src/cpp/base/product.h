// Dense matrix products.
//
// Eigen's product packs both operands, which dominates when one is a few columns wide, and it
// cannot add float32 products into float64 sums. Nearly every product here is one of those two
// kinds, so they share one register kernel written on Eigen's packets.
#pragma once

#include "base/types.h"

namespace pyprep {

enum class Fill {
  kFull,
  kUpper,  // The result is symmetric: entries below the diagonal are left undefined.
};

// c += a b, in parallel if that pays. The rows of c are contiguous; a and b have any strides.
// Float32 operands are multiplied in float32, in runs of a few hundred terms.
template <class T>
void multiply_add(Strided<double> c, Strided<const T> a, Strided<const T> b,
                  Fill fill = Fill::kFull);

// y += a x for one column x, in float64 and on one thread.
void multiply_add(Strided<double> y, Strided<const float> a, View x);

// A copy of b with zero columns added, which multiply_add can read without packing it. For a right
// operand that is used many times; its columns beyond those of c are ignored.
template <class T>
MatrixOf<T> pad_columns(View b);

Matrix multiply(View a, View b);

// a' a
Matrix gram(View a);

// The columns of m as rows, each times its scale if any are given.
Matrix transposed(const Matrix& m, const Array& scale = {});

void mirror_upper(Matrix& m);

// Nanoseconds on one core for each multiply-add, at best.
template <class T>
inline constexpr double kMultiplyCost = 0.05 * sizeof(T) / sizeof(double);

// Nanoseconds on one core to fetch a float64 from memory.
inline constexpr double kReadCost = 0.5;

}  // namespace pyprep
