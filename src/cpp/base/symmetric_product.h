// A symmetric matrix that is multiplied many times by a few columns.
//
// Reading the matrix takes the time in such products. Here only one triangle is stored, and each
// entry that is read serves both its row and its column.
#pragma once

#include "base/types.h"

namespace pyprep {

template <class T>
class PackedSymmetric {
 public:
  // Columns are multiplied so many at a time.
  static constexpr Index kGroup = 4;

  // Reads the upper triangle, whose entries must lie within the range of T.
  explicit PackedSymmetric(View a);

  // The products are taken in T, in runs of a few hundred terms.
  Matrix times(View v) const;

  // Nanoseconds on one core for a product with so many columns.
  static double cost(Index size, Index columns);

 private:
  struct Tile {
    Index row, col;  // Counted in tiles.
  };

  Index size_, edge_;
  std::vector<Tile> tiles_;
  MatrixOf<T> entries_;  // One tile to a row.
};

}  // namespace pyprep
