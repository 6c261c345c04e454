// A Hessian H on a list of coordinates, as coordinate descent uses it.
#pragma once

#include "base/types.h"

namespace pyprep {

// Keeps track of a displacement d, which starts at zero.
class Quadratic {
 public:
  virtual ~Quadratic() = default;

  virtual const Array& diagonal() const = 0;
  virtual double slope(Index c) const = 0;      // (H d)[c]
  virtual void move(Index c, double step) = 0;  // d[c] += step

  // Of a slope and a move, in rough nanoseconds.
  virtual double cost(Index) const { return 1; }

  // H itself, if it has been formed.
  virtual const Matrix* matrix() const { return nullptr; }
};

class FormedQuadratic final : public Quadratic {
 public:
  explicit FormedQuadratic(const Matrix& hessian)
      : hessian_(hessian), diagonal_(hessian.diagonal()), slopes_(Vector::Zero(hessian.rows())) {}

  const Array& diagonal() const override { return diagonal_; }
  double slope(Index c) const override { return slopes_[c]; }
  void move(Index c, double step) override { slopes_ += step * hessian_.row(c); }
  const Matrix* matrix() const override { return &hessian_; }

 private:
  const Matrix& hessian_;
  Array diagonal_;
  Vector slopes_;
};

}  // namespace pyprep
