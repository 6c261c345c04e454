#include "linalg/affine.h"

#include <atomic>

#include "base/product.h"
#include "base/reader.h"
#include "linalg/design.h"
#include "linalg/softmax.h"

namespace pyprep {
namespace {

using Row = Eigen::Map<const Eigen::RowVectorXd>;

// The part of a map that follows its matrix.
void finish(const AffineMap& map, Matrix& rows) {
  const auto row = [&](const double* values) { return Row(values, map.outputs).array(); };
  if (map.divisor) rows.array().rowwise() /= row(map.divisor);
  if (map.factor) rows.array().rowwise() *= row(map.factor);
  if (map.offset) rows.array().rowwise() += row(map.offset);
}

// For a row or two, folding the maps would cost more than applying them.
Matrix apply_in_turn(const Table& x, const std::vector<AffineMap>& maps) {
  Matrix rows(x.rows, x.cols);
  const Index all[] = {0, 1};
  gather_rows(x, ColumnMap{}, all, target(rows));
  for (const AffineMap& map : maps) {
    if (map.center) rows.rowwise() -= Row(map.center, map.inputs);
    if (map.matrix.data) {
      Matrix next = Matrix::Zero(rows.rows(), map.outputs);
      for (Index i = 0; i < rows.rows(); ++i) {
        multiply_add(target(next).row_range({i, i + 1}).transposed(), map.matrix,
                     view(rows).row_range({i, i + 1}).transposed());
      }
      rows = std::move(next);
    }
    finish(map, rows);
  }
  return rows;
}

// A few sparse rows touch few of the weights, which are then read where they lie.
Matrix apply_to_entries(const Table& x, const AffineMap& map) {
  Matrix scores = Matrix::Zero(x.rows, map.outputs);
  x.compressed.visit([&](auto values, auto indices, auto starts) {
    for (Index i = 0; i < x.rows; ++i) {
      for (Index k = 0; k < map.outputs; ++k) {
        for (Index e = starts[i]; e < starts[i + 1]; ++e) {
          scores(i, k) += values[e] * map.matrix(k, indices[e]);
        }
      }
    }
  });
  finish(map, scores);
  return scores;
}

// x -> (x - center) weights + offset, where the centre is the first map's. The later centres
// meet the offsets before them, and never a product with x, so large means cancel exactly.
struct Folded {
  Matrix storage;
  View weights;
  Eigen::RowVectorXd offset;
};

Folded fold(const std::vector<AffineMap>& maps) {
  Folded folded;
  const AffineMap& last = maps.back();
  folded.weights = last.matrix.transposed();
  folded.offset = Eigen::RowVectorXd::Zero(last.outputs);
  if (last.offset) folded.offset = Row(last.offset, last.outputs);
  if (maps.size() == 1 && !last.divisor && !last.factor) return folded;

  Matrix& weights = folded.storage = folded.weights.eigen();
  AffineMap linear = last;
  linear.offset = nullptr;
  finish(linear, weights);
  for (Index m = length(maps) - 2; m >= 0; --m) {
    const AffineMap& map = maps[m];
    Matrix gap = Matrix::Zero(1, map.outputs);
    if (map.offset) gap += Row(map.offset, map.outputs);
    if (maps[m + 1].center) gap -= Row(maps[m + 1].center, map.outputs);
    folded.offset += multiply(view(gap), view(weights));
    for (Index j = 0; j < map.outputs; ++j) {
      if (map.divisor) weights.row(j) /= map.divisor[j];
      if (map.factor) weights.row(j) *= map.factor[j];
    }
    if (map.matrix.data) weights = multiply(map.matrix.transposed(), view(weights));
  }
  folded.weights = view(weights);
  return folded;
}

template <class T>
void respond_binary(Response response, const Array& z, T* out) {
  const Array tail = (-z.abs()).exp();
  if (response == Response::kProbabilities) {
    for (Index i = 0; i < z.size(); ++i) {
      const double likely = 1 / (1 + tail[i]), unlikely = tail[i] * likely;
      out[2 * i] = static_cast<T>(z[i] > 0 ? unlikely : likely);
      out[2 * i + 1] = static_cast<T>(z[i] > 0 ? likely : unlikely);
    }
    return;
  }
  const Array log_norm = log_one_plus(tail);
  for (Index i = 0; i < z.size(); ++i) {
    out[2 * i] = static_cast<T>(std::min(-z[i], 0.0) - log_norm[i]);
    out[2 * i + 1] = static_cast<T>(std::min(z[i], 0.0) - log_norm[i]);
  }
}

template <class T>
void respond(Response response, MatrixMap scores, T* out) {
  const Index n = scores.rows(), k = scores.cols();
  if constexpr (std::is_integral_v<T>) {
    for (Index i = 0; i < n; ++i) out[i] = k == 1 ? scores(i, 0) > 0 : argmax(&scores(i, 0), k);
  } else {
    Eigen::Map<MatrixOf<T>> result(out, n, k);
    if (response == Response::kScores) {
      result = scores.cast<T>();
      return;
    }
    if (k == 1) return respond_binary(response, flat(scores), out);
    Matrix probabilities(n, k);
    const Softmax softmax(scores, rows_of(probabilities, {0, n}));
    if (response == Response::kLogProbabilities) {
      probabilities = scores.colwise() - Vector(log_one_plus(softmax.rest));
    }
    result = probabilities.cast<T>();
  }
}

}  // namespace

Index response_width(Response response, Index scores) {
  if (response == Response::kClassIndex) return 1;
  return response != Response::kScores && scores == 1 ? 2 : scores;
}

void apply_maps(const Table& x, const std::vector<AffineMap>& maps, Response response, Output out) {
  const Index k = maps.back().outputs, width = response_width(response, k);
  if (k == 0) return check_finite(x, Missing::kRefuse);
  // NaN and infinity in x reach the scores, even through a weight of zero.
  std::atomic<bool> suspect{false};
  const auto emit = [&](Range rows, MatrixMap scores) {
    if ((flat(scores) * 0).sum() != 0) suspect = true;
    std::visit([&](auto* data) { respond(response, scores, data + rows.begin * width); }, out);
  };
  const bool csr = x.storage == Storage::kCsr;
  const bool few_entries =
      csr && maps.size() == 1 && !maps[0].center && x.entries() + volume(x.rows) < volume(x.cols);
  if (few_entries || (x.rows <= 2 && (csr || !x.sparse()))) {
    Matrix scores = few_entries ? apply_to_entries(x, maps[0]) : apply_in_turn(x, maps);
    emit({0, x.rows}, rows_of(scores, {0, x.rows}));
  } else if (x.rows > 0) {
    const Folded folded = fold(maps);
    ColumnMap centering;
    if (maps[0].center) {
      centering = {Row(maps[0].center, x.cols), Array::Ones(x.cols), Array::Zero(x.cols)};
    }
    const Design design(x, std::move(centering));
    const bool shifted = !folded.offset.isZero(0);
    const auto sink = [&](Range rows, MatrixMap scores) {
      if (shifted) add_to_rows(scores, folded.offset);
      emit(rows, scores);
    };
    // Float32 arithmetic is good enough unless an offset is left to cancel the product.
    const bool centered = maps[0].center || !shifted;
    if (std::holds_alternative<float*>(out) && response == Response::kScores && centered && k > 1) {
      design.times<float>(folded.weights, sink);
    } else {
      design.times<double>(folded.weights, sink);
    }
  }
  if (suspect) check_finite(x, Missing::kRefuse);
}

}  // namespace pyprep
