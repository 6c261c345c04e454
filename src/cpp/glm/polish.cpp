// Conjugate gradients, preconditioned by the formed Hessian. They start again whenever a weight
// reaches zero.
#include "glm/polish.h"

#include "base/parallel.h"
#include "linalg/changing_cholesky.h"

namespace pyprep {
namespace {

constexpr Index kMostProducts = 40;

}  // namespace

void polish(Objective& objective, const Indices& coordinates, const Matrix& hessian,
            const Vector& gradient, const Vector& weights, const CoordinatePenalty& penalty,
            Descent& descent) {
  const auto times = [&](const Vector& v) -> Vector {
    Matrix whole = Matrix::Zero(objective.features + 1, objective.outputs);
    flat(whole)(coordinates) = v;
    const Matrix image = objective.hessian_times(whole);
    return flat(image)(coordinates);
  };
  Vector& x = descent.weights;
  const Array diagonal = hessian.diagonal().array() + penalty.l2;
  Indices active = penalty.movable(x, diagonal);
  ChangingCholesky factor(hessian(active, active), diagonal(active), Fidelity{}.rounding(),
                          length(active));
  const Vector signs = x.cwiseSign();
  Vector downhill = -(gradient + times(x - weights)).array() - penalty.l2 * x.array() -
                    penalty.l1 * signs.array();
  const Array extra =
      penalty.l2 + (penalty.l1 + penalty.l2 > 0).unaryExpr(&product_rounding) * diagonal;
  Vector search = Vector::Zero(x.size());
  double last_rho = kInfinity, gained = 0;
  for (Index products = 0, idle = 0; products < kMostProducts && idle < 3; ++products) {
    check_interrupt();
    Vector half = factor.solve_transposed(downhill(active));
    const double rho = half.squaredNorm();
    search *= rho / last_rho;
    search(active) += factor.solve_factor(half);
    const Vector image = times(search).array() + extra * search.array();
    const double curvature = search.dot(image), slope = search.dot(downhill);
    if (!(curvature > 0 && slope > 0)) break;
    const auto [share, blocking] =
        penalty.first_zero(active, x, signs, search(active), slope / curvature);
    const double gain = share * (slope - share * curvature / 2);
    x += share * search;
    downhill -= share * image;
    idle = gain <= 1e-4 * gained ? idle + 1 : 0;
    gained += gain;
    last_rho = blocking < 0 ? rho : kInfinity;
    if (blocking < 0) continue;
    x[active[blocking]] = 0;
    active.erase(active.begin() + blocking);
    factor.remove(blocking, half);
  }
  descent.gain += gained;
}

}  // namespace pyprep
