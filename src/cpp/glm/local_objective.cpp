#include "glm/local_objective.h"

#include <numeric>
#include <utility>

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"
#include "base/sparse.h"
#include "base/sparse_copy.h"
#include "glm/column_model.h"

namespace pyprep {
namespace {

constexpr const char* kPurpose = "the margins of each row and class";

Matrix with_last_row(Matrix top, const Vector& last) {
  top.conservativeResize(top.rows() + 1, last.size());
  top.bottomRows(1) = last.transpose();
  return top;
}

}  // namespace

LocalObjective::Packed::Packed(Design packed, Indices listed, double intercept)
    : design(std::move(packed)), features(std::move(listed)), hessian(design, intercept) {}

LocalObjective::LocalObjective(Design design, const Loss& loss, double intercept, bool outliers)
    : Objective(design.rows(), design.cols(), loss.outputs, loss.family),
      design_(std::move(design)),
      loss_(loss),
      intercept_(intercept),
      outliers_(outliers),
      hessian_(design_, intercept) {
  require_memory(rows, outputs, 4, kPurpose);
  for (Matrix* m : {&margins_, &direction_, &state_, &scratch_}) {
    *m = allocate(rows, outputs, kPurpose);
  }
}

Costs LocalObjective::costs() const {
  const Table& x = active().table();
  const double entries = x.entries() / volume(std::max<Index>(x.cols, 1));
  const double per_entry = (x.sparse() ? 2 : 0.4) * (outputs > 1 ? 2 : 1);
  return {design_.round_trip_cost(outputs) + 2 * volume(rows, outputs), 20 + entries * per_entry,
          x.sparse(), outliers_, false};
}

void LocalObjective::write_margins(const Design& design, View weights, Matrix& out) const {
  const Eigen::RowVectorXd intercepts = intercept_ * weights.eigen().bottomRows(1);
  const View top = weights.row_range({0, design.cols()});
  if (Eigen::Map<const Array>(top.data, top.rows * outputs).isZero(0)) {
    return for_ranges(rows, volume(outputs), [&](Range some) {
      rows_of(out, some).setZero();
      add_to_rows(rows_of(out, some), intercepts);
    });
  }
  design.times(top, [&](Range some, MatrixMap block) {
    add_to_rows(block, intercepts);
    rows_of(out, some) = block;
  });
}

void LocalObjective::move_to(const Matrix& weights) {
  write_margins(design_, view(weights), margins_);
  derive(nullptr, 0);
}

// Evaluates the loss of some rows at margins + length * direction, and leaves its derivatives there
// behind. Adds to `sums` the residuals by output, then the loss, the errors and the slope.
void LocalObjective::derive_rows(Range some, const Matrix* direction, double length,
                                 MatrixMap moved, Vector& sums) {
  const auto residuals = rows_of(scratch_, some);
  flat(moved) = flat(rows_of(margins_, some));
  const Eigen::Map<const Array> along(direction ? &(*direction)(some.begin, 0) : nullptr,
                                      direction ? moved.size() : 0);
  if (direction) flat(moved) += length * along;
  const Loss::Totals totals = loss_.derive(some, moved, residuals, rows_of(state_, some));
  add_column_sums(residuals, sums.data());
  sums[outputs] += totals.loss;
  sums[outputs + 1] += totals.errors;
  if (direction) sums[outputs + 2] += (flat(residuals) * along).sum();
}

void LocalObjective::keep_sums(const Vector& sums, double length) {
  residual_sums_ = sums.head(outputs);
  totals_ = {sums[outputs], sums[outputs + 1]};
  slope_ = sums[outputs + 2];
  probed_ = length;
}

void LocalObjective::derive(const Matrix* direction, double length) {
  const Index step = std::max<Index>(8, 1024 / outputs / 8 * 8);
  const double row_cost = family == Family::kSquared ? 1.5 : 4 * volume(outputs) + 2;
  const Vector sums = sum_ranges(Partition(rows, row_cost, 0, 8), [&](Range task) {
    Vector part = Vector::Zero(outputs + 3);
    Matrix buffer(std::min(step, task.size()), outputs);
    task.in_steps(step, [&](Range some) {
      derive_rows(some, direction, length, rows_of(buffer, {0, some.size()}), part);
    });
    return part;
  });
  keep_sums(sums, length);
}

Vector LocalObjective::total_curvature() const {
  return sum_ranges(Partition(rows, 0.5 * volume(outputs), 0, 8), [&](Range some) {
    const auto block = state_.middleRows(some.begin, some.size()).array();
    Vector sums = Vector::Zero(outputs);
    if (outputs == 1) sums[0] = flat(state_).segment(some.begin, some.size()).sum();
    for (Index i = 0; outputs > 1 && i < some.size(); ++i) {
      sums.array() +=
          loss_.weight(some.begin + i) * (block.row(i) * (1 - block.row(i))).transpose();
    }
    return sums;
  });
}

Matrix LocalObjective::gradient_on(const Design& design) const {
  Matrix top = design.cols() > 0 ? design.transposed_times(view(scratch_)) : Matrix(0, outputs);
  return with_last_row(std::move(top), intercept_ * residual_sums_);
}

Indices LocalObjective::features_of(const Indices& coordinates) const {
  Indices listed;
  for (const Index c : coordinates) {
    const Index feature = c / outputs;
    if (feature < features && (listed.empty() || listed.back() != feature)) {
      listed.push_back(feature);
    }
  }
  return listed;
}

Slots LocalObjective::slots_of(const Indices& coordinates) const {
  Slots slots;
  Index position = 0;
  for (const Index c : coordinates) {
    const Index feature = c / outputs;
    while (packed_ && feature < features && packed_->features[position] < feature) ++position;
    slots.columns.push_back(feature == features ? -1 : packed_ ? position : feature);
    slots.outputs.push_back(c % outputs);
  }
  return slots;
}

void LocalObjective::pack(const Indices& wanted) {
  if (!design_.table().sparse()) {
    packed_ = std::make_unique<Packed>(design_.dense_copy(wanted), wanted, intercept_);
    return;
  }
  Table columns =
      spare_ ? sparse_columns(design_.table(), wanted, spare_->design.table(), spare_->features)
             : sparse_columns(design_.table(), wanted);
  spare_.reset();
  Design packed(std::move(columns), design_.map().select(wanted), /*mild=*/true);
  packed_ = std::make_unique<Packed>(std::move(packed), wanted, intercept_);
}

bool LocalObjective::focus(const Indices& coordinates) {
  const Indices wanted = features_of(coordinates);
  const bool covered = packed_ && 3 * wanted.size() >= 2 * packed_->features.size() &&
                       std::includes(packed_->features.begin(), packed_->features.end(),
                                     wanted.begin(), wanted.end());
  if (!covered) {
    if (packed_ && design_.table().storage == Storage::kCsr) spare_ = std::move(packed_);
    packed_.reset();
    // The copy stays well below the size of X, unless X is small.
    const Index share = design_.table().entries() < 4e6 ? 3
                        : design_.table().all_float32() ? 16
                                                        : 8;
    const double bytes = 8 * design_.table().entries() * volume(wanted.size()) / volume(features);
    if (share * length(wanted) <= features && can_spare(bytes)) pack(wanted);
  }
  return packed_ && 3 * packed_->design.table().entries() < 2 * design_.table().entries();
}

Vector LocalObjective::gradient(const Indices& coordinates) {
  const Matrix all = gradient_on(active());
  const Slots slots = slots_of(coordinates);
  Vector values(coordinates.size());
  for (Index c = 0; c < values.size(); ++c) {
    values[c] = all(slots.columns[c] < 0 ? all.rows() - 1 : slots.columns[c], slots.outputs[c]);
  }
  return values;
}

Matrix LocalObjective::hessian(const Indices& coordinates, Fidelity fidelity) {
  HessianBuilder& own = packed_ ? packed_->hessian : builder();
  own.prepare(fidelity);
  return own.build(loss_, state_, slots_of(coordinates), fidelity);
}

std::vector<Matrix> LocalObjective::hessians_by_output(Fidelity fidelity) {
  builder().prepare(fidelity);
  std::vector<Matrix> blocks(outputs);
  Indices columns(features + 1, -1);
  std::iota(columns.begin(), columns.end() - 1, 0);
  for_ranges(Partition(outputs, hessian_cost(rows, features + 1, fidelity)), [&](Range some) {
    for (Index k = some.begin; k < some.end; ++k) {
      blocks[k] = builder().build(loss_, state_, {columns, Indices(features + 1, k)}, fidelity);
    }
  });
  return blocks;
}

// Centring is taken to remove the same share of a column's curvature as of its sum of squares.
Matrix LocalObjective::hessian_diagonal(const Array& variances) {
  Matrix curvatures = allocate(rows, outputs, kPurpose);
  for_ranges(rows, volume(outputs), [&](Range some) {
    for (Index i = some.begin; i < some.end; ++i) {
      for (Index k = 0; k < outputs; ++k) curvatures(i, k) = loss_.curvature(i, k, state_);
    }
  });
  Matrix top = sparse_product(design_.table(), true, view(curvatures), Entries::kSquared);
  const ColumnMap& map = design_.map();
  for_ranges(features, volume(outputs), [&](Range some) {
    for (Index j = some.begin; j < some.end; ++j) {
      const double scale = map.scale[j], mean = map.shift[j] * scale;
      top.row(j) *=
          variances[j] > 0 ? variances[j] / (variances[j] + mean * mean) * scale * scale : 0;
    }
  });
  return with_last_row(std::move(top), intercept_ * total_curvature());
}

std::unique_ptr<Quadratic> LocalObjective::column_model(const Indices& coordinates,
                                                        double neglect) {
  if (!packed_) pack(features_of(coordinates));
  Slots slots = slots_of(coordinates);
  if (outliers_ || family == Family::kSquared) neglect = 0;
  return make_column_model(packed_->design, loss_, state_, std::move(slots.columns),
                           std::move(slots.outputs), intercept_, neglect);
}

void LocalObjective::set_direction(const Indices& coordinates, const Vector& values) {
  if (coordinates.empty()) return write_margins(design_, as_weights(values), direction_);
  Matrix weights = Matrix::Zero(active().cols() + 1, outputs);
  const Slots slots = slots_of(coordinates);
  for (Index c = 0; c < values.size(); ++c) {
    weights(slots.columns[c] < 0 ? weights.rows() - 1 : slots.columns[c], slots.outputs[c]) =
        values[c];
  }
  write_margins(active(), view(weights), direction_);
}

// Like Design's, with the intercept's column. The link's first sums are those of its results.
Design::RoundTrip LocalObjective::round_trip(View v, const Design::Link& link) const {
  const Eigen::RowVectorXd intercepts = intercept_ * v.eigen().bottomRows(1);
  auto trip =
      pass(v.row_range({0, features}), outputs + 3, [&](Range some, MatrixMap block, Vector& sums) {
        add_to_rows(block, intercepts);
        link(some, block, sums);
      });
  trip.product = with_last_row(std::move(trip.product), intercept_ * trip.sums.head(outputs));
  return trip;
}

Matrix LocalObjective::gradient_by_round_trip() const {
  const auto link = [&](Range some, MatrixMap block, Vector& sums) {
    block = rows_of(scratch_, some);
    add_column_sums(block, sums.data());
  };
  return round_trip(as_weights(Vector::Zero((features + 1) * outputs)), link).product;
}

Matrix LocalObjective::look_ahead(const Vector& values) {
  auto trip = round_trip(as_weights(values), [&](Range some, MatrixMap block, Vector& sums) {
    rows_of(direction_, some) = block;
    derive_rows(some, &direction_, 1, block, sums);
    block = rows_of(scratch_, some);
  });
  keep_sums(trip.sums, 1);
  looked_ahead_ = true;
  return std::move(trip.product);
}

Matrix LocalObjective::hessian_times(const Matrix& v) {
  const auto link = [&](Range some, MatrixMap block, Vector& sums) {
    rows_of(scratch_, some) = block;
    loss_.apply_curvature(some, &state_(some.begin, 0), block);
    add_column_sums(block, sums.data());
  };
  return round_trip(view(v), link).product;
}

void LocalObjective::add_to_direction(double share, bool first) {
  for_ranges(rows, 0.5 * volume(outputs), [&](Range some) {
    auto direction = flat(rows_of(direction_, some));
    if (first) direction.setZero();
    direction += share * flat(rows_of(scratch_, some));
  });
}

Objective::Probe LocalObjective::probe(double length) {
  if (!std::exchange(looked_ahead_, false) || length != 1) derive(&direction_, length);
  return {totals_.loss, slope_};
}

void LocalObjective::advance(double length) {
  if (length != probed_) probe(length);
  for_ranges(rows, 0.5 * volume(outputs), [&](Range some) {
    flat(rows_of(margins_, some)) += length * flat(rows_of(direction_, some));
  });
}

Objective::Movement LocalObjective::movement() const {
  Movement moves;
  for (Index i = 0; i < rows; ++i) {
    const Index label = loss_.labels[i];
    for (Index k = 0; k < outputs; ++k) {
      if (!(loss_.curvature(i, k, state_) > 1e-100 * loss_.weight(i))) continue;
      const double gain = outputs == 1 ? (label ? direction_(i, 0) : -direction_(i, 0))
                                       : direction_(i, label) - direction_(i, k);
      moves.inward = std::max(moves.inward, gain);
      moves.outward = std::max(moves.outward, -gain);
    }
  }
  return moves;
}

}  // namespace pyprep
