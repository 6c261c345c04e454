// Within the rough subspace the true matrix is known, and is diagonalised. Outside it, one Newton
// step on the nearby matrix corrects each vector, as in Jacobi-Davidson (Sleijpen and van der
// Vorst, 1996). What then remains is the error of that matrix times the correction.
#include "linalg/refinement.h"

#include "base/product.h"
#include "linalg/basis.h"

namespace pyprep {
namespace {

constexpr Index kMostSteps = 150, kMostRounds = 2;
// Half is for what conjugate gradients leave, and half for what one Newton step does.
constexpr double kTolerance = 1e-9;

Array column_dots(const Matrix& a, const Matrix& b) { return a.cwiseProduct(b).colwise().sum(); }

// Solves (value - g) x = residual outside the basis, for each column by conjugate gradients.
std::optional<Matrix> solve_outside(const LinearMap& g, View basis, Vector values,
                                    Matrix residuals) {
  Matrix solutions = Matrix::Zero(residuals.rows(), residuals.cols()), search = residuals;
  Array squares = squared_column_norms(residuals);
  for (Index step = 0; step < kMostSteps; ++step) {
    // Larger eigenvalues have wider gaps, and finish first.
    Index open = values.size();
    const Array excess = squares / (kTolerance / 2 * values.array()).square();
    while (open > 0 && excess[values.size() - open] <= 1) --open;
    if (open == 0) return solutions;
    values = Vector(values.tail(open));
    squares = Array(squares.tail(open));
    residuals = Matrix(residuals.rightCols(open));
    search = Matrix(search.rightCols(open));

    Matrix image = search * values.asDiagonal() - g(view(search));
    project_out(image, basis);
    const Array curvatures = column_dots(search, image);
    if ((curvatures <= 0 && squares > 0).any()) break;  // An eigenvalue outside is no smaller.
    const Vector shares = (squares > 0).select(squares / curvatures, 0);
    solutions.rightCols(open) += search * shares.asDiagonal();
    residuals -= image * shares.asDiagonal();
    const Array next = squared_column_norms(residuals);
    search = residuals + search * Vector((squares > 0).select(next / squares, 0)).asDiagonal();
    squares = next;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Eigenpairs> refine_eigenpairs(const LinearMap& exact, const LinearMap& nearby,
                                            Matrix rough, Index k) {
  for (Index round = 0; round < kMostRounds; ++round) {
    Matrix outside = exact(view(rough));
    const Matrix errors = outside - nearby(view(rough));
    const double error_size = 2 * std::sqrt(squared_column_norms(errors).maxCoeff());
    const Matrix inside = project_out(outside, view(rough));
    project_out(outside, view(rough));
    const Eigenpairs ritz = eigh((inside + inside.transpose()) / 2, rough.cols());
    const Vector values = ritz.values.head(k);
    if (!(error_size <= 1e-3 * values[k - 1])) break;
    const Matrix residuals = multiply(view(outside), view(ritz.vectors).col_range({0, k}));
    const auto corrections = solve_outside(nearby, view(rough), values, residuals);
    if (!corrections) break;
    const Array left = (error_size + squared_column_norms(residuals).sqrt()) *
                       squared_column_norms(*corrections).sqrt();
    rough = multiply(view(rough), view(ritz.vectors));
    rough.leftCols(k) += *corrections;
    orthonormalize(rough, View{});
    if ((left <= kTolerance / 2 * values.array()).all()) {
      return Eigenpairs{values.array() + column_dots(residuals, *corrections), rough.leftCols(k)};
    }
  }
  return std::nullopt;
}

}  // namespace pyprep
