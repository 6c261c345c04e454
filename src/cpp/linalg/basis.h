// Orthonormal bases, held as the columns of a matrix.
#pragma once

#include "base/types.h"

namespace pyprep {

// Entries uniform on (-1, 1), the same for a given seed on every platform.
Matrix random_matrix(Index rows, Index cols, Index seed);

// A matrix of `count` columns that starts with those of m, whose rows are contiguous.
Matrix with_columns(View m, Index count);

// Removes from w its part in the span of an orthonormal basis, and returns basis' w.
Matrix project_out(Matrix& w, View basis);

// Makes the columns of w orthonormal, in order, and orthogonal to an orthonormal basis. A column
// that adds nothing new is replaced by a random one. `projected` says that project_out has just
// been called and lost no digits.
void orthonormalize(Matrix& w, View basis, bool projected = false);

// An orthonormal basis of all that is orthogonal to a narrow one.
Matrix complement(View basis);

Array squared_column_norms(const Matrix& m);

}  // namespace pyprep
