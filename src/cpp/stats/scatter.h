// Sums of outer products over rows that are produced a block at a time.
#pragma once

#include <functional>

#include "base/types.h"

namespace pyprep {

// Writes the given rows into `out`. Called from many threads at once.
template <class T>
using RowSource = std::function<void(Range rows, Strided<T> out)>;

// The sum of r r' over `count` rows r of length `width`. Products are taken in T and summed in
// float64. The source is handed contiguous rows if `row_major`, and contiguous columns otherwise.
template <class T>
Matrix scatter_matrix(Index count, Index width, bool row_major, const RowSource<T>& source);

struct Scatter {
  Matrix products;
  Array sums;  // Of the rows themselves.

  void operator+=(const Scatter& other) {
    products += other.products;
    sums += other.sums;
  }
};

template <class T>
Scatter scatter_with_sums(Index count, Index width, bool row_major, const RowSource<T>& source);

// The same without error, once the values are rounded to integers. None may exceed kLargestInteger.
Scatter integer_scatter(Index count, Index width, bool row_major, const RowSource<float>& source);

// Makes the products those of the standardised columns, and returns the columns' deviations.
Array standardize(Scatter& scatter, Index count);

// The cost of scatter_matrix, in nanoseconds on one core.
double scatter_cost(Index count, Index width, bool float32);

}  // namespace pyprep
