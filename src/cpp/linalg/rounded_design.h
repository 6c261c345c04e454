// A copy of a dense design with each value rounded to one of 2^8 or 2^16 levels of its column.
//
// A pass over a large table waits for memory, so one over the copy is several times faster. Its
// products are taken in float32.
#pragma once

#include "linalg/design.h"

namespace pyprep {

class RoundedDesign {
 public:
  // `moments` are those of the design's table. Values beyond their range are clipped.
  RoundedDesign(const Design& a, const Moments& moments);

  // The bytes that each value takes. Only a small table gets two.
  static Index width_for(double entries) { return entries <= 12e6 ? 2 : 1; }

  // The copy as a design of its own, whose products are slower.
  const Design& design() const { return design_; }

  Design::RoundTrip round_trip(View v, Index sum_count, const Design::Link& link) const;
  double round_trip_cost(Index k) const;

  // With E the errors of rounding, E'E / rows is about as large as this diagonal matrix.
  Array squared_errors() const;

 private:
  // Whatever the table's layout, the levels lie by rows, so that rounding is the same too. They are
  // padded with zeros to whole packets and groups of rows.
  Design design_;
};

}  // namespace pyprep
