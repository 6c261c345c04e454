// A standardised column is its stored entries times a scale, plus a constant. Only the stored part
// is applied row by row. The constants of all coordinates add up to one shift per output, whose
// effect on each slope is known in advance, so sparse columns stay sparse. Dense columns have no
// constants, and need no shifts: there an intercept is a column like the others.
#include "glm/column_model.h"

#include <stdexcept>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/sparse.h"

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

  // The sum of term(entry) over a sparse column.
  template <class Term>
  double sum(Term&& term) const {
    double sums[4] = {};
    Index e = 0;
    for (; e + 4 <= size; e += 4) {
      for (int u = 0; u < 4; ++u) sums[u] += term(entries[e + u]);
    }
    for (; e < size; ++e) sums[0] += term(entries[e]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  // The same of value * term(row).
  template <class Term>
  double dot(Term&& term) const {
    return sum([&](const Entry& e) { return e.value * term(e.row); });
  }

  template <class Visit>
  void each(Visit&& visit) const {
    for (Index e = 0; e < size; ++e) visit(entries[e].row, entries[e].value);
  }
};

struct RowList {
  Indices rows;
  void operator+=(const RowList& other) {
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
  }
};

// Near separation most rows have next to no curvature. Zeroes the roots of those that together hold
// no more than `neglect` of it, unless some column depends on them. Since a row leaves all columns
// or none, the model never overstates the curvature, and collinear columns stay collinear.
void leave_out_faint_rows(const Compressed& columns, double neglect, Array& roots) {
  const Array curvatures = roots.square();
  const double allowed = neglect * curvatures.sum();
  double faint = curvatures.mean() / 2;
  // With few rows to a column, every one of them holds some direction.
  const Index most_left_out = roots.size() - 2 * columns.lines;
  if (most_left_out < roots.size() / 8) return;
  while ((curvatures < faint).select(curvatures, 0).sum() > allowed ||
         (curvatures < faint).count() > most_left_out)
    faint /= 1.5;
  // A long column is judged by a sample of its entries.
  constexpr Index kSample = 48;
  const auto needed = sum_ranges(Partition(columns.lines, 100), [&](Range some) {
    RowList part;
    columns.visit([&](auto values, auto rows, auto starts) {
      const auto square = [&](Index e) { return curvatures[rows[e]] * values[e] * values[e]; };
      for (Index j = some.begin; j < some.end; ++j) {
        const Index begin = starts[j], end = starts[j + 1], stride = 1 + (end - begin) / kSample;
        double whole = 0, kept = 0;
        for (Index e = begin; e < end; e += stride) {
          whole += square(e);
          kept += (curvatures[rows[e]] >= faint) * square(e);
        }
        if (kept >= 0.7 * whole) continue;
        const double notable = 0.3 * whole * volume(stride) / volume(end - begin);
        for (Index e = begin; e < end; ++e) {
          if (square(e) >= notable) part.rows.push_back(rows[e]);
        }
      }
    });
    return part;
  });
  const Array saved = roots(needed.rows);
  roots = (curvatures < faint).select(0, roots);
  roots(needed.rows) = saved;
}

class ColumnModel final : public Quadratic {
 public:
  ColumnModel(const Design& packed, const Loss& loss, const Matrix& state, const Indices& columns,
              Indices outputs, double intercept, double neglect)
      : outputs_(std::move(outputs)),
        several_(loss.outputs > 1),
        sparse_(packed.table().sparse()),
        columns_(columns.size()),
        diagonal_(columns.size()),
        coupling_(allocate_zeros(length(columns), sparse_ * loss.outputs, "the working set")),
        shift_(Vector::Zero(loss.outputs)),
        stored_pull_(Vector::Zero(loss.outputs)),
        moved_(allocate_zeros(loss.outputs, state.rows(), "margins")) {
    if (several_) {
      const Array weights = loss.weights ? Array(Values(loss.weights, state.rows()))
                                         : Array(Array::Ones(state.rows()));
      probabilities_ = state.transpose();
      weighted_ = probabilities_ * weights.matrix().asDiagonal();
      mean_moved_.setZero(state.rows());
      if (sparse_) {
        shift_hessian_ = -multiply(view(weighted_), view(state));
        shift_hessian_.diagonal() =
            (weighted_.array() * (1 - probabilities_.array())).rowwise().sum();
      }
    } else {
      weighted_ = flat(state).transpose();
      shift_hessian_ = Matrix::Constant(1, 1, weighted_.sum());
    }
    const std::vector<Column> listed = list_columns(packed, neglect);
    const double entries = packed.table().entries() / volume(std::max<Index>(packed.cols(), 1));
    intercepts_.setConstant(sparse_ ? 0 : state.rows(), intercept);
    const Column last = sparse_ ? Column{nullptr, nullptr, 0, intercept}
                                : Column{intercepts_.data(), nullptr, state.rows()};
    for_ranges(length(columns), entries * volume(coupling_.cols() + 1), [&](Range some) {
      for (Index c = some.begin; c < some.end; ++c) {
        columns_[c] = columns[c] < 0 ? last : listed[columns[c]];
        prepare(c, state);
      }
    });
  }

  const Array& diagonal() const override { return diagonal_; }

  double cost(Index c) const override { return volume(columns_[c].size + 30); }

  double slope(Index c) const override {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double* moved = &moved_(k, 0);
    const double *weighted = &weighted_(k, 0), *mean = mean_moved_.data();
    if (!sparse_) {
      if (!several_) return (x.dense() * Values(moved, x.size)).sum();
      return (x.dense() * Values(weighted, x.size) * (Values(moved, x.size) - Values(mean, x.size)))
          .sum();
    }
    const double stored = several_
                              ? x.dot([&](Index i) { return weighted[i] * (moved[i] - mean[i]); })
                              : x.dot([&](Index i) { return moved[i]; });
    return unit_ * stored + coupling_.row(c).dot(shift_) +
           x.constant * (stored_pull_[k] + shift_hessian_.row(k).dot(shift_));
  }

  void move(Index c, double step) override {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    double *moved = &moved_(k, 0), *mean = mean_moved_.data();
    const double* factor = several_ ? &probabilities_(k, 0) : weighted_.data();
    if (!sparse_) {
      Eigen::Map<Array>(several_ ? mean : moved, x.size) +=
          step * x.dense() * Values(factor, x.size);
      if (several_) Eigen::Map<Array>(moved, x.size) += step * x.dense();
      return;
    }
    if (several_) {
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
  std::vector<Column> list_columns(const Design& packed, double neglect) {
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
    if (!several_ && neglect > 0) {
      leave_out_faint_rows(x.compressed, neglect, roots_);
      shift_hessian_(0, 0) = unit_ * roots_.square().sum();
    }
    entries_.reset(new Entry[x.compressed.stored + 1]);
    const ColumnMap& map = packed.map();
    x.compressed.visit([&](auto values, auto rows, auto starts) {
      for_ranges(line_ranges(x.compressed, 2 * x.compressed.mean_line_size()), [&](Range some) {
        Entry* next = &entries_[starts[some.begin]];
        for (Index j = some.begin; j < some.end; ++j) {
          Entry* const first = next;
          const double scale = map.scale[j];
          for (Index e = starts[j], end = starts[j + 1]; e < end; ++e) {
            const double root = roots_[rows[e]];
            const double value = std::clamp(values[e] * scale * root, -1e38, 1e38);
            *next = {static_cast<std::uint32_t>(rows[e]), static_cast<float>(value)};
            next += root > 0;
          }
          listed[j] = {nullptr, first, next - first, map.offset[j] - map.shift[j] * scale};
        }
      });
    });
    return listed;
  }

  void prepare(Index c, const Matrix& state) {
    const Column& x = columns_[c];
    const Index k = outputs_[c];
    const double* weighted = &weighted_(k, 0);
    if (!sparse_) {
      const auto squares = x.dense() * Values(weighted, x.size) * x.dense();
      diagonal_[c] =
          several_ ? (squares * (1 - Values(&probabilities_(k, 0), x.size))).sum() : squares.sum();
      return;
    }
    auto coupling = coupling_.row(c);
    double own = 0, square = 0;
    if (several_) {
      x.each([&](Index i, double value) {
        const double curvature = weighted[i] * (1 - state(i, k));
        coupling -= value * weighted[i] * state.row(i);
        own += value * curvature;
        square += value * curvature * value;
      });
    } else {
      own = unit_ * x.dot([&](Index i) { return roots_[i]; });
      square = unit_ * x.sum([](Entry e) { return double{e.value} * e.value; });
    }
    coupling[k] = own;
    const double constant_part = x.constant * x.constant * shift_hessian_(k, k);
    diagonal_[c] = std::max(square + 2 * x.constant * own + constant_part, 1e-15 * constant_part);
  }

  Indices outputs_;
  bool several_, sparse_;
  Array intercepts_;  // Their column, beside dense ones.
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
                                             double intercept, double neglect) {
  return std::make_unique<ColumnModel>(packed, loss, state, columns, std::move(outputs), intercept,
                                       neglect);
}

}  // namespace pyprep
