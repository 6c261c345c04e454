// The loss's Hessian as a matrix, from all rows or from a sample of them.
#pragma once

#include <mutex>
#include <optional>

#include "glm/objective.h"
#include "linalg/design.h"

namespace pyprep {

// A list of coordinates, split into the design's column (negative for the intercept) and output.
struct Slots {
  Indices columns;
  Indices outputs;
};

class HessianBuilder {
 public:
  // `intercept` is the value in the intercept's column. Refers to the design.
  HessianBuilder(const Design& design, double intercept) : design_(design), intercept_(intercept) {}

  // Computes what sampling needs. Once it has, build may be called from several threads.
  void prepare(Fidelity fidelity);

  Matrix build(const Loss& loss, const Matrix& state, const Slots& slots, Fidelity fidelity) const;

 private:
  struct Sample;

  const Table& rows() const { return by_rows_ ? *by_rows_ : design_.table(); }
  Sample draw(const Loss& loss, const Matrix& state, const Indices& outputs, double size) const;
  template <class T>
  Matrix assemble(const Loss& loss, const Matrix& state, const Slots& slots, const Indices& outputs,
                  const Sample& sample) const;
  template <class T, class Factor>
  Matrix scatter_by_columns(Index count, const Slots& slots, Factor&& factor) const;
  template <class T, class Factor>
  Matrix scatter(const Sample& sample, const Slots& slots, Factor&& factor) const;

  const Design& design_;
  double intercept_;
  std::optional<Table> by_rows_;  // A CSR copy of a CSC design.
  Eigen::ArrayXf leverage_;       // The squared length of each standardised row.
  Eigen::ArrayXf hurdles_;        // A fixed random number for each row, over its leverage.
};

// Nanoseconds on one core to build it on `size` coordinates of a table with `rows` rows.
double hessian_cost(Index rows, Index size, Fidelity fidelity);

}  // namespace pyprep
