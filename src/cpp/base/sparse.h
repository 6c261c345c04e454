// Checks and products of compressed sparse matrices.
#pragma once

#include "base/parallel.h"
#include "base/table.h"

namespace pyprep {

// Throws std::invalid_argument unless every index is in range, and returns whether some cell is
// stored twice. `capacity` is the length of the index and value arrays. Every other function in
// the core takes a checked matrix without such cells.
bool check_structure(const Compressed& m, Index capacity);

// Like a Partition of the lines at the given mean cost, but with about as many entries in each
// range. A few lines often hold most of them.
Partition line_ranges(const Compressed& m, double line_cost, double task_overhead = 0);

// Whether a product takes the entries of the sparse matrix, or their squares.
enum class Entries { kPlain, kSquared };

// x v, or x' v, for a sparse x. Here and below, v is contiguous and row-major.
Matrix sparse_product(const Table& x, bool transposed, View v, Entries entries = Entries::kPlain);

// With b the given lines of m as rows: out = b v, and out += b' v.
void gather_product(const Compressed& m, Range lines, View v, MatrixMap out,
                    Entries entries = Entries::kPlain);
void scatter_product(const Compressed& m, Range lines, View v, double* out,
                     Entries entries = Entries::kPlain);

// Starts to fetch a line that is about to be read out of order.
void prefetch_line(const Compressed& m, Index line);

Array squared_line_norms(const Compressed& m);

// The sum of l l' over the lines l of m, each times its scale if any are given.
Matrix sparse_gram(const Compressed& m, const Array& line_scale);

// Nanoseconds on one core that this takes on the rows of x, or on its columns.
double sparse_gram_cost(const Table& x, bool by_columns);

}  // namespace pyprep
