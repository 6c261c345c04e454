#include "linalg/affine.h"

#include <atomic>

#include "base/parallel.h"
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

// Whether the centre can be taken out after the product, which saves copying x and here costs at
// most eight bits: in every column, one of the first rows lies that far from it.
bool is_mild(const Table& x, const Array& center) {
  constexpr Index kRows = 4;
  // Very short rows are copied anyway, to run along the columns.
  if (x.sparse() || x.rows < 16 * kRows || x.cols < 8) return false;
  return 0 == sum_ranges(Partition(x.cols, volume(kRows), 0, 16), [&](Range task) {
           BlockReader<double> reader(x, nullptr, Layout::kRowMajor);
           Index close = 0;
           task.in_steps(1024, [&](Range cols) {
             const View head = reader.read({0, kRows}, cols);
             const auto own = center.segment(cols.begin, cols.size());
             const auto distance = [&](Index i) {
               return (Eigen::Map<const Array>(head.row(i), head.cols) - own).abs();
             };
             close +=
                 (256 * distance(0).max(distance(1)).max(distance(2).max(distance(3))) < own.abs())
                     .count();
           });
           return close;
         });
}

// Writes scores straight into the result, and returns whether x seems finite.
template <class T>
bool write_scores(const Table& x, const ColumnMap& centering, const Folded& map, T* out) {
  const Index k = map.weights.cols;
  const PackedFactor<T> factor(map.weights, map.offset);
  const Index step = x.row_major() ? 96 : 240;
  const double row_cost = volume(k) * (kReadCost + volume(x.cols) * kMultiplyCost<T>);
  return std::isfinite(sum_ranges(Partition(x.rows, row_cost, 0, 24), [&](Range task) {
    BlockReader<T> reader(x, &centering);
    double sum = 0;
    task.in_steps(step, [&](Range rows) {
      const Strided<T> scores{out + rows.begin * k, rows.size(), k, k, 1};
      const Range all{0, x.cols};
      // Columns that lie far apart would defeat the prefetcher.
      factor.assign_product(
          scores, x.row_major() ? reader.read(rows, all) : reader.read_copy(rows, all).read_only());
      sum += scores.col_range({0, 1}).eigen().sum();
    });
    return sum;
  }));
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
      std::copy_n(scores.data(), scores.size(), out);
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
    if (!std::isfinite(flat(scores).sum())) suspect = true;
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
    float* const* const narrow = std::get_if<float*>(&out);
    const bool shifted = !folded.offset.isZero(0);
    // Float32 arithmetic is good enough unless an offset is left to cancel the product.
    const bool float32 =
        narrow && response == Response::kScores && (maps[0].center || !shifted) && k > 1;
    const Index widest = std::min((float32 ? 8 : 2) * k, PackedFactor<double>::kMostRows);
    const bool wide_result =
        response == Response::kScores && !x.sparse() && k > 4 && x.cols <= widest;
    if (wide_result && float32) {
      suspect = !write_scores(x, centering, folded, *narrow);
    } else if (wide_result && !narrow) {
      suspect = !write_scores(x, centering, folded, std::get<double*>(out));
    } else {
      const bool mild = maps[0].center && !narrow && is_mild(x, centering.shift);
      const Design design(x, std::move(centering), mild);
      const auto sink = [&](Range rows, MatrixMap scores) {
        if (shifted) add_to_rows(scores, folded.offset);
        emit(rows, scores);
      };
      float32 ? design.times<float>(folded.weights, sink)
              : design.times<double>(folded.weights, sink);
    }
  }
  if (suspect) check_finite(x, Missing::kRefuse);
}

}  // namespace pyprep
