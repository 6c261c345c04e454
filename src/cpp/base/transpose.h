// Copies that turn rows into columns.
#pragma once

#include "base/types.h"

namespace pyprep {

// On one thread. Both sides have contiguous rows. Column j is multiplied by scale[j], if given.
template <class T>
void copy_transposed(Strided<const T> from, Strided<T> to, const T* scale = nullptr);

// The columns of m as rows, each times its scale if any are given.
Matrix transposed(const Matrix& m, const Array& scale = {});

void mirror_upper(Matrix& m);

}  // namespace pyprep
