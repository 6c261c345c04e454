// If XX' = LL', L is such a table. That needs the rounding in XX' to be far below the penalty, or
// below every pivot. Otherwise the scores on the principal axes serve, which take longer, and the
// room of a second X.
#include "glm/row_span.h"

#include "base/host.h"
#include "base/product.h"
#include "glm/hessian.h"
#include "glm/rounded_objective.h"
#include "linalg/cholesky.h"
#include "linalg/pca.h"

namespace pyprep {
namespace {

bool suits(const Table& x, const Loss& loss, const FitOptions& options) {
  const bool plain = options.ridge() && options.newton.max_iter > 0;
  // XX' must cost less than the passes over X that it saves.
  const Index solves = loss.outputs * length(options.path);
  const Index most_rows = std::min<Index>(900 + 150 * solves, 4000);
  const bool short_enough =
      x.sparse() ? loss.family == Family::kLogistic && x.rows <= 3072 : x.rows <= most_rows;
  return plain && x.cols > (x.sparse() || solves == 1 ? 2 : 1) * x.rows && short_enough;
}

// Sparse passes are cheap, and only rows that are long beside the penalty need very many. The
// numbers are measured on word counts.
bool pays(const Design& sparse, double trace, const Loss& loss, const FitOptions& options) {
  const Index n = sparse.rows(), outputs = loss.outputs;
  const double curvature = (outputs > 1 ? 0.4 : 0.05) * trace / volume(n);
  const double pass = sparse.round_trip_cost(outputs) + volume(10, sparse.cols(), outputs);
  const double factor = hessian_cost(n, n, {kInfinity, true}) + cholesky_cost(n);
  double saved = -cholesky_cost(n);
  for (const Strength& strength : options.path) {
    const double passes = std::min(10 * std::sqrt(1 + curvature / strength.l2), 2000.0);
    saved += passes * pass - volume(6 + 2 * outputs) * factor;
  }
  return saved > 0 && saved > sparse.gram_cost(true, false) && can_spare(volume(32, n, n));
}

// `axes` multiplies by an orthonormal basis of the span, or by its transpose.
template <class Axes>
RowSpan span_of(Table table, const Array& scale, Axes axes) {
  const auto shared = std::make_shared<Axes>(std::move(axes));
  return {std::move(table),
          [=](const Matrix& own) -> Matrix {
            return scale.matrix().asDiagonal() * (*shared)(own, false);
          },
          [=](const Matrix& wide) {
            return (*shared)(scale.inverse().matrix().asDiagonal() * wide, true);
          }};
}

RowSpan on_principal_axes(const Sample& sample, const Design& design, const Array& scale) {
  PcaOptions all;
  all.n_components = design.rows();
  all.column_scale = scale;
  PcaResult pca = principal_axes(sample, all);
  const Range kept{0, (pca.singular_values.array() > 0).count()};
  Table scores = Table::owning(design.times(view(pca.components).row_range(kept).transposed()));
  return span_of(std::move(scores), scale,
                 [axes = std::move(pca.components), kept](const Matrix& m, bool back) {
                   return multiply(view(axes).row_range(kept).transposed_if(!back), view(m));
                 });
}

}  // namespace

std::optional<RowSpan> row_span(const Table& x, const Moments& moments, const Loss& loss,
                                const FitOptions& options) {
  if (!suits(x, loss, options)) return std::nullopt;
  // In these units every feature has the same penalty.
  const Array scale = options.factors.size() ? Array(options.factors.rsqrt()) : Array::Ones(x.cols);
  const double trace =
      moments[0].weight * (scale * column_spread(moments, options.centers())).square().sum();
  if (!(trace > 1e-200 && trace < 1e200)) return std::nullopt;
  // Rows without weight can hold anything, and are left out.
  const Array counted = Eigen::Map<const Array>(loss.weights, loss.weights ? x.rows : 0).sign();
  Design design = Design::standardized(x, moments, options.centers(), scale,
                                       (counted == 0).any() ? counted.data() : nullptr);
  design.use_summary(moments, {});
  if (x.sparse() && !pays(design, trace, loss, options)) return std::nullopt;
  // On uncorrelated columns each solve takes a few dozen passes, which a rounded copy makes cheap.
  const bool few_passes = loss.outputs == 1 && RoundedObjective::suits(x, loss, options)
                              ? x.rows > 200 + 120 * length(options.path)
                              : x.cols < 2 * x.rows;
  if (few_passes && design.looks_uncorrelated()) return std::nullopt;
  Matrix products = design.gram<double>(true);
  const bool strong = std::all_of(options.path.begin(), options.path.end(), [&](const Strength& s) {
    return kEpsilon * trace < 1e-5 * s.l2;
  });
  if (!strong && options.centers()) design.part_centered_rows(products);
  Cholesky cholesky(products, 1e-14);
  if ((strong && cholesky.damping() < 1e-11) || cholesky.least_pivot() > 1e-9) {
    Table factor = Table::owning(cholesky.factor(), /*transposed=*/true);
    return span_of(
        std::move(factor), scale,
        [design = std::move(design), cholesky = std::move(cholesky)](const Matrix& m, bool back) {
          if (back)
            return multiply(view(cholesky.factor()), view(cholesky.solve(design.times(view(m)))));
          return design.transposed_times(view(cholesky.solve_factor(m)));
        });
  }
  if (x.sparse() || !can_spare(24 * x.entries())) return std::nullopt;
  return on_principal_axes({x, moments, loss.weights, options.centers()}, design, scale);
}

}  // namespace pyprep
