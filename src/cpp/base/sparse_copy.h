// Rearranged copies of compressed sparse matrices.
#pragma once

#include "base/table.h"

namespace pyprep {

// A float64 CSC copy of the given columns. An earlier result, with its ascending columns, saves
// searching the rows for those again.
Table sparse_columns(const Table& x, const Indices& columns, const Table& copied = {},
                     const Indices& copied_columns = {});

// Subtracts its shift from each column that stores every row, in a copy of the values, and zeroes
// that shift. Only such a column can have a mean so large that taking it out later would cancel.
void subtract_from_full_columns(Table& x, Array& shift);

// A float64 CSR copy of a CSC table, or the reverse.
Table in_other_format(const Table& x);

}  // namespace pyprep
