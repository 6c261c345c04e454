// With a plain L2 penalty the optimum lies in the span of the rows, so a wide problem can be solved
// on a table of no more columns than rows.
#pragma once

#include <optional>

#include "glm/fit.h"

namespace pyprep {

struct RowSpan {
  Table table;
  // From its weights, a column for each output, to those of X. They have the same penalty, and the
  // same margins but for a constant, which an intercept takes up.
  std::function<Matrix(const Matrix&)> lift;
  std::function<Matrix(const Matrix&)> project;  // The other way.
};

// Nothing, unless the problem is of that kind and would gain. The result refers to x and its
// moments.
std::optional<RowSpan> row_span(const Table& x, const Moments& moments, const Loss& loss,
                                const FitOptions& options);

}  // namespace pyprep
