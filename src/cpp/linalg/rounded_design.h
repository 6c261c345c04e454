// A copy of a dense design with each value rounded to one of 2^8 or 2^16 levels of its column.
//
// A pass over a large table waits for memory, so one over the copy is several times faster. Its
// products are taken in float32.
#pragma once

#include <variant>

#include "linalg/design.h"

namespace pyprep {

class RoundedDesign {
 public:
  // `moments` are those of the design's table. Values beyond their range are clipped.
  RoundedDesign(const Design& a, const Moments& moments);

  // The bytes that each value takes. Only a small table gets two.
  static Index width_for(double entries) { return entries <= 12e6 ? 2 : 1; }

  // As Design's, for one column.
  Design::RoundTrip round_trip(View v, Index sum_count, const Design::Link& link) const;
  double round_trip_cost() const { return 0.08 * volume(rows_, cols_ + 32); }

  // With E the errors of rounding, E'E / rows is about as large as this diagonal matrix.
  Array squared_errors() const { return step_.square() / 6 * (1 + volume(cols_) / volume(rows_)); }

 private:
  template <class Level>
  void fill(const Design& a, const Moments& moments);

  // Whatever the table's layout, the levels lie by rows, so that rounding is the same too. They are
  // padded with zeros to whole packets and groups of rows.
  Index rows_, cols_;
  std::variant<MatrixOf<std::int8_t>, MatrixOf<std::int16_t>> levels_;
  Array step_, middle_;  // A value is middle + step * level.
};

}  // namespace pyprep
