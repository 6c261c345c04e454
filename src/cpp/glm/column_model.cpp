// A standardised column is its stored entries times a scale, plus a constant. Only the stored part
// is applied row by row. The constants of all coordinates add up to one shift per output, whose
// effect on each slope is known in advance, so sparse columns stay sparse.
#include "glm/column_model.h"

#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"

namespace pyprep {
namespace {

using Values = Eigen::Map<const Array>;

// A model need not be exact, and sweeps are bound by memory: this is half the size of the table's.
struct Entry {
  std::uint32_t row;
  float value;
};

struct Column {
  const double* values = nullptr;  // Of a dense column.
  const Entry* entries = nullptr;  // Of a sparse one.
  Index size = 0;
  double constant = 0;

  Values dense() const { return {values, size}; }

  // The sum of value * term(row) over a sparse column.
  template <class Term>
  double dot(Term&& term) const {
    double sums[4] = {};
    Index e = 0;
    for (; e + 4 <= size; e += 4) {
      for (int u = 0; u < 4; ++u) sums[u] += entries[e + u].value * term(entries[e + u].row);
    }
    for (; e < size; ++e) sums[0] += entries[e].value * term(entries[e].row);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  template <class Visit>
  void each(Visit&& visit) const {
    for (Index e = 0; entries && e < size; ++e) visit(entries[e].row, entries[e].value);
    for (Index i = 0; values && i < size; ++i) visit(i, values[i]);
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
    const std::vector<Column> listed = list_columns(packed);
    const double entries = packed.table().entries() / volume(std::max<Index>(packed.cols(), 1));
    for_ranges(length(columns), entries * volume(loss.outputs + 1), [&](Range some) {
      for (Index c = some.begin; c < some.end; ++c) {
        columns_[c] = columns[c] < 0 ? Column{nullptr, nullptr, 0, intercept} : listed[columns[c]];
        prepare(c, state);
      }
    });
  }

  const Array& diagonal() const override { return diagonal_; }

  double slope(Index c) const override {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double* moved = &moved_(k, 0);
    double stored = 0;
    if (!several_) {
      stored = x.entries ? x.dot([&](Index i) { return moved[i]; })
                         : (x.dense() * Values(moved, x.size)).sum();
    } else {
      const double *weighted = &weighted_(k, 0), *mean = mean_moved_.data();
      stored = x.entries ? x.dot([&](Index i) { return weighted[i] * (moved[i] - mean[i]); })
                         : (x.dense() * Values(weighted, x.size) *
                            (Values(moved, x.size) - Values(mean, x.size)))
                               .sum();
    }
    return (x.entries ? unit_ : 1) * stored + coupling_.row(c).dot(shift_) +
           x.constant * (stored_pull_[k] + shift_hessian_.row(k).dot(shift_));
  }

  void move(Index c, double step) override {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    double *moved = &moved_(k, 0), *mean = mean_moved_.data();
    const double* factor = several_ ? &probabilities_(k, 0) : weighted_.data();
    if (!x.entries) {
      Eigen::Map<Array>(several_ ? mean : moved, x.size) +=
          step * x.dense() * Values(factor, x.size);
      if (several_) Eigen::Map<Array>(moved, x.size) += step * x.dense();
    } else if (several_) {
      x.each([=](Index i, double value) {
        moved[i] += step * value;
        mean[i] += step * value * factor[i];
      });
    } else {
      x.each([=](Index i, double value) { moved[i] += step * value; });
    }
    stored_pull_ += step * coupling_.row(c);
    shift_[k] += step * x.constant;
  }

 private:
  // With one output, sparse entries are multiplied by the root of their row's curvature.
  std::vector<Column> list_columns(const Design& packed) {
    const Table& x = packed.table();
    std::vector<Column> listed(x.cols);
    if (!x.sparse()) {
      for (Index j = 0; j < x.cols; ++j) {
        listed[j] = {borrow_block<double>(x, {0, x.rows}, {j, j + 1}).data, nullptr, x.rows};
      }
      return listed;
    }
    if (x.rows > std::numeric_limits<std::uint32_t>::max()) {
      throw std::invalid_argument("An L1 penalty on sparse data is limited to 2^32 rows.");
    }
    roots_.setOnes(x.rows);
    if (!several_) {
      unit_ = std::max(weighted_.maxCoeff(), 1e-300);
      roots_ = (flat(weighted_) / unit_).max(1e-40).sqrt();
    }
    entries_.reset(new Entry[x.compressed.stored + 1]);
    const ColumnMap& map = packed.map();
    x.compressed.visit([&](auto values, auto rows, auto starts) {
      for_ranges(x.cols, 2 * x.compressed.mean_line_size(), [&](Range some) {
        for (Index j = some.begin; j < some.end; ++j) {
          for (Index e = starts[j], end = starts[j + 1]; e < end; ++e) {
            const double value =
                std::clamp(values[e] * map.scale[j] * roots_[rows[e]], -1e38, 1e38);
            entries_[e] = {static_cast<std::uint32_t>(rows[e]), static_cast<float>(value)};
          }
          listed[j] = {nullptr, &entries_[starts[j]], starts[j + 1] - starts[j],
                       map.offset[j] - map.shift[j] * map.scale[j]};
        }
      });
    });
    return listed;
  }

  void prepare(Index c, const Matrix& state) {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double* weighted = &weighted_(k, 0);
    auto coupling = coupling_.row(c);
    double own = 0, square = 0;
    if (several_ && x.values) {
      const Array negated = -x.dense() * Values(weighted, x.size);
      const Array curved = negated * (Values(&probabilities_(k, 0), x.size) - 1);
      multiply_add(target(coupling).transposed(), view(probabilities_), view(negated));
      own = curved.sum();
      square = (curved * x.dense()).sum();
    } else if (several_) {
      x.each([&](Index i, double value) {
        const double curvature = weighted[i] * (1 - state(i, k));
        coupling -= value * weighted[i] * state.row(i);
        own += value * curvature;
        square += value * curvature * value;
      });
    } else if (x.entries) {
      own = unit_ * x.dot([&](Index i) { return roots_[i]; });
      x.each([&](Index, double value) { square += value * value; });
      square *= unit_;
    } else {
      own = (x.dense() * Values(weighted, x.size)).sum();
      square = (x.dense() * Values(weighted, x.size) * x.dense()).sum();
    }
    coupling[k] = own;
    const double constant_part = x.constant * x.constant * shift_hessian_(k, k);
    diagonal_[c] = std::max(square + 2 * x.constant * own + constant_part, 1e-15 * constant_part);
  }

  Indices outputs_;
  bool several_;
  std::vector<Column> columns_;
  std::unique_ptr<Entry[]> entries_;
  Array roots_;  // Of each row's curvature over unit_.
  double unit_ = 1;
  Array diagonal_;
  Matrix weighted_;       // Outputs x rows: the curvature, or weight times probability.
  Matrix probabilities_;  // Outputs x rows; only with several outputs.
  Matrix shift_hessian_;  // Between the shifts.
  Matrix coupling_;       // Between each coordinate's stored part and the shifts.
  Vector shift_;
  Vector stored_pull_;  // The slope that the stored parts put on the shifts.
  Matrix moved_;        // The change in margins; with one output, times the curvature or its root.
  Array mean_moved_;    // Its mean under each row's probabilities.
};

}  // namespace

std::unique_ptr<Quadratic> make_column_model(const Design& packed, const Loss& loss,
                                             const Matrix& state, Indices columns, Indices outputs,
                                             double intercept) {
  return std::make_unique<ColumnModel>(packed, loss, state, columns, std::move(outputs), intercept);
}

}  // namespace pyprep
