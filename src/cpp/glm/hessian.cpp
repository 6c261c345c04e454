#include "glm/hessian.h"

#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "base/product.h"
#include "base/random.h"
#include "base/sparse_copy.h"
#include "stats/scatter.h"

namespace pyprep {
namespace {

bool samples(Index rows, Fidelity fidelity) { return fidelity.rows < volume(rows); }

Range span_of(const Indices& outputs) {
  const auto [least, most] = std::minmax_element(outputs.begin(), outputs.end());
  return {*least, *most + 1};
}

double largest_weight(const Loss& loss, Index rows) {
  return loss.weights ? std::max(Eigen::Map<const Array>(loss.weights, rows).maxCoeff(), 1e-300)
                      : 1;
}

Eigen::ArrayXf squared_row_lengths(const Table& x, const ColumnMap& given) {
  Eigen::ArrayXf lengths(x.rows);
  if (x.sparse()) {  // The constant that centring adds to each row is left out.
    x.compressed.visit([&](auto values, auto indices, auto starts) {
      for_ranges(x.rows, 2 * x.compressed.mean_line_size(), [&](Range rows) {
        for (Index i = rows.begin; i < rows.end; ++i) {
          double sum = 0;
          for (Index e = starts[i]; e < starts[i + 1]; ++e) {
            const double z = (values[e] - given.shift[indices[e]]) * given.scale[indices[e]];
            sum += z * z;
          }
          lengths[i] = static_cast<float>(sum);
        }
      });
    });
    return lengths;
  }
  for_ranges(x.rows, kReadCost * volume(x.cols), [&](Range task) {
    BlockReader<float> reader(x, &given);
    task.in_steps(std::max<Index>(x.row_major() ? 16 : 256, 4096 / x.cols), [&](Range rows) {
      const auto block = reader.read(rows, {0, x.cols});
      auto out = lengths.segment(rows.begin, rows.size());
      using Run = Eigen::Map<const Eigen::ArrayXf>;
      if (block.col_stride == 1) {
        for (Index i = 0; i < block.rows; ++i) out[i] = Run(block.row(i), x.cols).square().sum();
      } else {
        out.setZero();
        for (Index j = 0; j < x.cols; ++j) out += Run(block.col(j), block.rows).square();
      }
    });
  });
  return lengths;
}

// A function of its own, so that the loop is vectorised.
template <class T, class Value>
PYPREP_FLATTEN void fill(T* PYPREP_RESTRICT out, Range rows, Value value) {
  for (Index i = 0; i < rows.size(); ++i) out[i] = value(rows.begin + i);
}

}  // namespace

// The rows drawn, and for each the inverse of its chance. Empty lists mean every row.
struct HessianBuilder::Sample {
  Index size = 0;
  Indices rows;
  std::vector<float> boosts;

  void operator+=(const Sample& other) {
    size += other.size;
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
    boosts.insert(boosts.end(), other.boosts.begin(), other.boosts.end());
  }
};

void HessianBuilder::prepare(Fidelity fidelity) {
  if (design_.table().storage == Storage::kCsc && !by_rows_) {
    by_rows_ = in_other_format(design_.table());
  }
  if (samples(design_.rows(), fidelity) && leverage_.size() == 0) {
    leverage_ = design_.cols() > 0 ? squared_row_lengths(rows(), design_.map())
                                   : Eigen::ArrayXf::Zero(design_.rows());
    leverage_ = leverage_.min(1e20f);  // Rows without weight can hold anything.
    leverage_ += 1 + leverage_.mean() / 4;
    hurdles_.resize(leverage_.size());
    for_ranges(hurdles_.size(), 2, [&](Range some) {
      for (Index i = some.begin; i < some.end; ++i) {
        hurdles_[i] = static_cast<float>(random_unit(i)) / leverage_[i];
      }
    });
  }
}

// A row's chance follows its curvature times its length, so that the few rows which carry a rare
// feature are not missed.
HessianBuilder::Sample HessianBuilder::draw(const Loss& loss, const Matrix& state,
                                            const Indices& outputs, double size) const {
  const Partition parts(state.rows(), 1 + volume(outputs.size()), 0, 16);
  // Relative to the largest weight, curvatures fit in float32.
  const double unit = 1 / largest_weight(loss, state.rows());
  Eigen::ArrayXf curvatures(state.rows());
  const double total = sum_ranges(parts, [&](Range rows) {
    auto own = curvatures.segment(rows.begin, rows.size());
    if (loss.outputs == 1) {
      own = (flat(state).segment(rows.begin, rows.size()) * unit).cast<float>();
    }
    for (Index i = rows.begin; loss.outputs > 1 && i < rows.end; ++i) {
      double sum = 0;
      for (const Index k : outputs) sum += loss.curvature(i, k, state);
      curvatures[i] = static_cast<float>(sum * unit);
    }
    return static_cast<double>((own * leverage_.segment(rows.begin, rows.size())).sum());
  });
  const auto rate = static_cast<float>(total > 1e-30 ? size / total : 0);
  return sum_ranges(parts, [&](Range rows) {
    Sample part;
    Index kept[256];
    rows.in_steps(256, [&](Range some) {
      Index count = 0;
      for (Index i = some.begin; i < some.end; ++i) {
        kept[count] = i;
        count += hurdles_[i] < rate * curvatures[i];
      }
      part.rows.insert(part.rows.end(), kept, kept + count);
    });
    part.size = length(part.rows);
    part.boosts.resize(part.size);
    for (Index s = 0; s < part.size; ++s) {
      const Index i = part.rows[s];
      part.boosts[s] = std::max(1.0f, 1 / (rate * curvatures[i] * leverage_[i]));
    }
    return part;
  });
}

// What scatter does, for the first rows of a table whose columns are contiguous.
template <class T, class Factor>
Matrix HessianBuilder::scatter_by_columns(Index count, const Slots& slots, Factor&& factor) const {
  const Range used = span_of(slots.outputs);
  return scatter_matrix<T>(count, length(slots.columns), false, [&](Range some, Strided<T> out) {
    MatrixOf<T> factors(used.end, some.size());
    for (Index k = used.begin; k < used.end; ++k) {
      fill(&factors(k, 0), some, [=](Index i) { return factor(i, 1, k); });
    }
    for (Index c = 0; c < out.cols; ++c) {
      if (const Index j = slots.columns[c]; j < 0) {
        std::fill_n(out.col(c), out.rows, static_cast<T>(intercept_));
      } else {
        copy_block(rows(), design_.map(), some, {j, j + 1}, out.col_range({c, c + 1}));
      }
      T* PYPREP_RESTRICT to = out.col(c);
      const T* PYPREP_RESTRICT own = &factors(slots.outputs[c], 0);
      for (Index i = 0; i < out.rows; ++i) to[i] = own[i] == 0 ? 0 : to[i] * own[i];
    }
  });
}

// The sum over the sample of r r', where r holds the slots' columns of a row, each times
// factor(row, boost, output). A row whose factors are zero may hold anything.
template <class T, class Factor>
Matrix HessianBuilder::scatter(const Sample& sample, const Slots& slots, Factor&& factor) const {
  if (sample.rows.empty() && !rows().sparse() && !rows().row_major()) {
    return scatter_by_columns<T>(sample.size, slots, factor);
  }
  using Run = Eigen::Array<T, Eigen::Dynamic, 1>;
  const Indices &columns = slots.columns, &outputs = slots.outputs;
  const Index width = length(columns), p = design_.cols();
  const Range used = span_of(outputs);
  bool in_order = width == p + 1 && columns.back() < 0;
  for (Index j = 0; in_order && j < p; ++j) in_order = columns[j] == j;
  return scatter_matrix<T>(sample.size, width, true, [&](Range task, Strided<T> out) {
    constexpr Index kStep = 32;
    MatrixOf<T> whole(in_order ? 0 : kStep, p + 1);
    Run factors(used.end);
    task.in_steps(kStep, [&](Range some) {
      Index listed[kStep];
      std::iota(listed, listed + kStep, some.begin);
      const Index* picks = sample.rows.empty() ? listed : &sample.rows[some.begin];
      const auto to = out.row_range({some.begin - task.begin, some.end - task.begin});
      const auto full = in_order ? to : target(whole).row_range({0, some.size()});
      gather_rows(rows(), design_.map(), picks, full.col_range({0, p}));
      for (Index i = 0; i < some.size(); ++i) {
        full(i, p) = static_cast<T>(intercept_);
        const T* from = full.row(i);
        Eigen::Map<Run> row(to.row(i), width);
        for (Index c = 0; !in_order && c < width; ++c) {
          row[c] = from[columns[c] < 0 ? p : columns[c]];
        }
        const double boost = sample.rows.empty() ? 1.0 : sample.boosts[some.begin + i];
        for (Index k = used.begin; k < used.end; ++k) factors[k] = factor(picks[i], boost, k);
        if ((factors.tail(used.size()) == 0).all()) {
          row.setZero();
        } else if (used.size() == 1) {
          row *= factors[used.begin];
        } else {
          for (Index c = 0; c < width; ++c) row[c] *= factors[outputs[c]];
        }
      }
    });
  });
}

template <class T>
Matrix HessianBuilder::assemble(const Loss& loss, const Matrix& state, const Slots& slots,
                                const Indices& outputs, const Sample& sample) const {
  // Smaller factors would only breed denormal numbers.
  const auto narrow = [](double x) { return static_cast<T>(sizeof(T) == 4 && x < 1e-12 ? 0 : x); };
  // Weights of any size must survive float32.
  const double unit = largest_weight(loss, state.rows());
  const auto within = [&](Index i, double boost, Index k) {
    return narrow(std::sqrt(boost * loss.curvature(i, k, state) / unit));
  };
  Matrix h;
  if (loss.outputs == 1) {
    h = scatter<T>(sample, slots, [=, curvature = state.data()](Index i, double boost, Index) {
      return narrow(std::sqrt(boost * curvature[i] / unit));
    });
  } else if (outputs.size() == 1) {
    h = scatter<T>(sample, slots, within);
  } else {
    // Between two classes a row's Hessian is -p p'. Within one, p - p^2 would cancel, so those
    // blocks are summed on their own.
    h = -scatter<T>(sample, slots, [&](Index i, double boost, Index k) {
      return narrow(std::sqrt(boost * loss.weight(i) / unit) * state(i, k));
    });
    for (const Index k : outputs) {
      Indices members;
      Slots own;
      for (Index c = 0; c < length(slots.outputs); ++c) {
        if (slots.outputs[c] != k) continue;
        members.push_back(c);
        own.columns.push_back(slots.columns[c]);
      }
      own.outputs.assign(members.size(), k);
      h(members, members) = scatter<T>(sample, own, within);
    }
  }
  if (unit != 1) h *= unit;
  return h;
}

Matrix HessianBuilder::build(const Loss& loss, const Matrix& state, const Slots& slots,
                             Fidelity fidelity) const {
  Indices outputs = slots.outputs;
  std::sort(outputs.begin(), outputs.end());
  outputs.erase(std::unique(outputs.begin(), outputs.end()), outputs.end());
  const Sample sample = samples(state.rows(), fidelity) ? draw(loss, state, outputs, fidelity.rows)
                                                        : Sample{state.rows(), {}, {}};
  return fidelity.float32 ? assemble<float>(loss, state, slots, outputs, sample)
                          : assemble<double>(loss, state, slots, outputs, sample);
}

double hessian_cost(Index rows, Index size, Fidelity fidelity) {
  const Index used = samples(rows, fidelity) ? static_cast<Index>(fidelity.rows) : rows;
  const double drawing = samples(rows, fidelity) ? 3 * volume(rows) : 0;
  return scatter_cost(used, size, fidelity.float32) + volume(used) * (20 + 0.5 * volume(size)) +
         drawing;
}

}  // namespace pyprep
