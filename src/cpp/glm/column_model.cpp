// A standardised column is its stored entries times a scale, plus a constant. Only the stored part
// is applied row by row. The constants of all coordinates add up to one shift per output, whose
// effect on each slope is known in advance, so sparse columns stay sparse.
#include "glm/column_model.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"

namespace pyprep {
namespace {

using Values = Eigen::Map<const Array>;

struct Column {
  const double* values = nullptr;
  const std::int64_t* rows = nullptr;  // Null for a dense column.
  Index size = 0;
  double scale = 1;
  double constant = 0;

  Values dense() const { return {values, size}; }

  // The sum of value * term(row).
  template <class Term>
  double dot(Term&& term) const {
    double sums[4] = {};
    Index e = 0;
    for (; e + 4 <= size; e += 4) {
      for (int u = 0; u < 4; ++u) sums[u] += values[e + u] * term(rows[e + u]);
    }
    for (; e < size; ++e) sums[0] += values[e] * term(rows[e]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  template <class Visit>
  void each(Visit&& visit) const {
    for (Index e = 0; e < size; ++e) visit(rows ? rows[e] : e, values[e]);
  }
};

class ColumnModel final : public Quadratic {
 public:
  ColumnModel(const Design& packed, const Loss& loss, const Matrix& state, const Indices& columns,
              Indices outputs, double intercept)
      : outputs_(std::move(outputs)),
        several_(loss.outputs > 1),
        columns_(columns.size()),
        diagonal_(columns.size()),
        coupling_(Matrix::Zero(length(columns), loss.outputs)),
        shift_(Vector::Zero(loss.outputs)),
        stored_pull_(Vector::Zero(loss.outputs)),
        moved_(allocate_zeros(loss.outputs, state.rows(), "margins")) {
    for (Index c = 0; c < length(columns); ++c) {
      columns_[c] = columns[c] < 0 ? Column{nullptr, nullptr, 0, 1, intercept}
                                   : column_of(packed, columns[c]);
    }
    if (several_) {
      const Array weights = loss.weights ? Array(Values(loss.weights, state.rows()))
                                         : Array(Array::Ones(state.rows()));
      probabilities_ = state.transpose();
      weighted_ = probabilities_ * weights.matrix().asDiagonal();
      mean_moved_.setZero(state.rows());
      shift_hessian_ = -multiply(view(weighted_), view(state));
      shift_hessian_.diagonal() =
          (weighted_.array() * (1 - probabilities_.array())).rowwise().sum();
    } else {
      weighted_ = flat(state).transpose();
      shift_hessian_ = Matrix::Constant(1, 1, weighted_.sum());
    }
    const double entries = packed.table().entries() / volume(std::max<Index>(packed.cols(), 1));
    for_ranges(length(columns), entries * volume(loss.outputs + 2), [&](Range some) {
      for (Index c = some.begin; c < some.end; ++c) prepare(c, state);
    });
  }

  const Array& diagonal() const override { return diagonal_; }

  double slope(Index c) const override {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double* moved = &moved_(k, 0);
    double stored = 0;
    if (!several_) {
      stored = x.rows ? x.dot([&](Index i) { return moved[i]; })
                      : (x.dense() * Values(moved, x.size)).sum();
    } else {
      const double *weighted = &weighted_(k, 0), *mean = mean_moved_.data();
      stored = x.rows ? x.dot([&](Index i) { return weighted[i] * (moved[i] - mean[i]); })
                      : (x.dense() * Values(weighted, x.size) *
                         (Values(moved, x.size) - Values(mean, x.size)))
                            .sum();
    }
    return x.scale * stored + coupling_.row(c).dot(shift_) +
           x.constant * (stored_pull_[k] + shift_hessian_.row(k).dot(shift_));
  }

  void move(Index c, double step) override {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double amount = step * x.scale;
    double* moved = &moved_(k, 0);
    const double* factor = several_ ? &probabilities_(k, 0) : weighted_.data();
    double* by_factor = several_ ? mean_moved_.data() : moved;
    if (x.rows) {
      for (Index e = 0; e < x.size; ++e)
        by_factor[x.rows[e]] += amount * x.values[e] * factor[x.rows[e]];
      for (Index e = 0; several_ && e < x.size; ++e) moved[x.rows[e]] += amount * x.values[e];
    } else {
      Eigen::Map<Array>(by_factor, x.size) += amount * x.dense() * Values(factor, x.size);
      if (several_) Eigen::Map<Array>(moved, x.size) += amount * x.dense();
    }
    stored_pull_ += step * coupling_.row(c);
    shift_[k] += step * x.constant;
  }

 private:
  static Column column_of(const Design& packed, Index j) {
    const Table& x = packed.table();
    if (!x.sparse())
      return {borrow_block<double>(x, {0, x.rows}, {j, j + 1}).data, nullptr, x.rows};
    const auto* starts = static_cast<const std::int64_t*>(x.compressed.starts);
    const ColumnMap& map = packed.map();
    return {static_cast<const double*>(x.compressed.values) + starts[j],
            static_cast<const std::int64_t*>(x.compressed.indices) + starts[j],
            starts[j + 1] - starts[j], map.scale[j], map.offset[j] - map.shift[j] * map.scale[j]};
  }

  void prepare(Index c, const Matrix& state) {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double* weighted = &weighted_(k, 0);
    auto coupling = coupling_.row(c);
    double own = 0, square = 0;
    if (!several_ && !x.rows) {
      own = (x.dense() * Values(weighted, x.size)).sum();
      square = (x.dense().square() * Values(weighted, x.size)).sum();
    } else {
      x.each([&](Index i, double stored) {
        const double value = stored * x.scale;
        const double curvature = several_ ? weighted[i] * (1 - state(i, k)) : weighted[i];
        if (several_) coupling -= value * weighted[i] * state.row(i);
        own += value * curvature;
        square += value * value * curvature;
      });
    }
    coupling[k] = own;
    const double constant_part = x.constant * x.constant * shift_hessian_(k, k);
    diagonal_[c] = std::max(square + 2 * x.constant * own + constant_part, 1e-15 * constant_part);
  }

  Indices outputs_;
  bool several_;
  std::vector<Column> columns_;
  Array diagonal_;
  Matrix weighted_;       // Outputs x rows: the curvature, or weight times probability.
  Matrix probabilities_;  // Outputs x rows; only with several outputs.
  Matrix shift_hessian_;  // Between the shifts.
  Matrix coupling_;       // Between each coordinate's stored part and the shifts.
  Vector shift_;
  Vector stored_pull_;  // The slope that the stored parts put on the shifts.
  Matrix moved_;        // The change in margins; with one output, times the curvature.
  Array mean_moved_;    // Its mean under each row's probabilities.
};

}  // namespace

std::unique_ptr<Quadratic> make_column_model(const Design& packed, const Loss& loss,
                                             const Matrix& state, Indices columns, Indices outputs,
                                             double intercept) {
  return std::make_unique<ColumnModel>(packed, loss, state, columns, std::move(outputs), intercept);
}

}  // namespace pyprep
