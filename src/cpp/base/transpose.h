// Copies that turn rows into columns.
#pragma once

#include "base/types.h"

namespace pyprep {

// The columns of m as rows, each times its scale if any are given.
Matrix transposed(const Matrix& m, const Array& scale = {});

void mirror_upper(Matrix& m);

}  // namespace pyprep
