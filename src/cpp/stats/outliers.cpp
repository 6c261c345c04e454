#include "stats/outliers.h"

#include <numeric>

#include "base/parallel.h"
#include "base/random.h"
#include "base/reader.h"

namespace pyprep {
namespace {

constexpr Index kSampleRows = 31, kLeastValues = 5;
constexpr double kExtreme = 500;  // Typical deviations from the median.

double median(std::vector<double>& values) {
  const auto middle = values.begin() + (length(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

// The mean of (max - x)(x - min), over the most that it could be with this mean. It is small when
// nearly all values lie at the two ends.
double inner_share(const ColumnMoments& m) {
  const double above = m.max - m.mean - m.mean_low, below = m.mean - m.min + m.mean_low;
  return 1 - m.deviation / above * (m.deviation / below);
}

// Where most rows hold a code for "missing", the bulk is the cluster at the other end of the range.
// It may be too rare for the sample, but its spread shows in the moments.
bool describe_minority(double code, ColumnMoments& m) {
  const double typical = inner_share(m) * std::abs(m.mean - (code == m.max ? m.min : m.max));
  const double range = m.max - m.min;
  if (code == 0 || (code != m.max && code != m.min)) return false;
  if (!(typical > 1e-12 * range && typical < 1e-5 * range)) return false;
  m.mean = code == m.max ? m.min + typical : m.max - typical;
  m.mean_low = 0;
  m.deviation = std::min(m.deviation, typical);
  return true;
}

// `values` is the sample, without the `zeros` that a sparse column does not store.
bool describe(std::vector<double>& values, Index zeros, ColumnMoments& m) {
  if (length(values) < kLeastValues) return false;
  // A quick test first: beside such extremes, most of the sample is huddled together.
  Index close = zeros;
  for (Index i = 1; i < length(values); ++i) {
    close += kExtreme * std::abs(values[i] - values[i - 1]) <= 3 * (m.max - m.min);
  }
  if (8 * close < length(values)) return false;
  const bool mostly_stored = zeros < length(values);
  const auto tiny = [&](double value) {
    return kExtreme * std::abs(value) < std::max(m.max, -m.min);
  };
  if (!mostly_stored && std::none_of(values.begin(), values.end(), tiny)) return false;
  if (mostly_stored) values.resize(length(values) + zeros);
  const double center = mostly_stored ? median(values) : 0;
  if (describe_minority(center, m)) return true;
  // A column that is mostly one value is judged by the others.
  values.erase(std::remove(values.begin(), values.end(), center), values.end());
  if (length(values) < kLeastValues) return false;
  for (double& value : values) value = std::abs(value - center);
  const double typical = median(values);
  if (std::max(m.max - center, center - m.min) <= kExtreme * typical) return false;
  m.mean = center;
  m.mean_low = 0;
  m.deviation = std::min(m.deviation, typical);
  return true;
}

// About what `count` rows would hold of one column of a CSC table.
void sample_column(const Table& x, Index column, Index count, std::vector<double>& sample) {
  x.compressed.visit([&](auto values, auto, auto starts) {
    const Index stored = starts[column + 1] - starts[column];
    const Index share = stored * count / x.rows;
    if (share < kLeastValues) return;
    for (const Index e : stratified_rows(stored, share)) {
      sample.push_back(values[starts[column] + e]);
    }
  });
}

// What some rows of a CSR table store, a column after another.
struct SampledEntries {
  Indices starts;
  std::vector<double> values;
};

SampledEntries sample_entries(const Table& x, const Indices& rows) {
  SampledEntries sorted{Indices(x.cols + 1), {}};
  x.compressed.visit([&](auto values, auto indices, auto starts) {
    for (const Index i : rows) {
      for (Index e = starts[i]; e < starts[i + 1]; ++e) ++sorted.starts[indices[e]];
    }
    std::partial_sum(sorted.starts.begin(), sorted.starts.end(), sorted.starts.begin());
    sorted.values.resize(sorted.starts.back());
    for (const Index i : rows) {
      for (Index e = starts[i]; e < starts[i + 1]; ++e)
        sorted.values[--sorted.starts[indices[e]]] = values[e];
    }
  });
  return sorted;
}

}  // namespace

bool describe_bulk(const Table& x, Moments& moments) {
  // One row in n can be at most sqrt(n) deviations out.
  const double root = std::sqrt(volume(x.rows)), suspicious = std::min(6.0, 0.45 * root);
  const auto reach = [](const ColumnMoments& m) {
    return std::max(m.max - m.mean, m.mean - m.min);
  };
  const Index most = std::min(x.rows, 8 * kSampleRows);
  bool thin = x.sparse();
  Indices suspects;
  SampledEntries stored;
  if (x.storage == Storage::kCsr) stored = sample_entries(x, stratified_rows(x.rows, most));
  for (Index j = 0; j < x.cols; ++j) {
    if (!stored.starts.empty() && stored.starts[j + 1] - stored.starts[j] < kLeastValues) continue;
    const ColumnMoments& m = moments[j];
    const bool far = reach(m) > suspicious * m.deviation;
    // Where one row holds much of the variance, the other values may be rare.
    thin = thin || (far && reach(m) > 0.2 * root * m.deviation && inner_share(m) > 1e-12);
    // Beside the fit of a long table, looking at every column costs nothing.
    if (far || x.rows >= 1024 || inner_share(m) < 0.25) suspects.push_back(j);
  }
  if (suspects.empty()) return false;
  const Index count = thin ? most : std::min(x.rows, kSampleRows);
  const Indices rows = stratified_rows(x.rows, count);

  const bool csr = x.storage == Storage::kCsr;
  const Index found = sum_ranges(
      Partition(length(suspects), x.storage == Storage::kCsc ? 10 : 13 * volume(count)),
      [&](Range some) {
        const Indices columns(suspects.begin() + some.begin, suspects.begin() + some.end);
        Matrix sample(x.sparse() ? 0 : count, some.size());
        if (!x.sparse()) gather_rows(x.select(columns), ColumnMap{}, rows.data(), target(sample));
        std::vector<double> values;
        Index changed = 0;
        for (Index c = 0; c < some.size(); ++c) {
          values.resize(sample.rows());
          for (Index i = 0; i < sample.rows(); ++i) values[i] = sample(i, c);
          if (x.storage == Storage::kCsc) sample_column(x, columns[c], count, values);
          if (csr) {
            const auto first = stored.values.begin();
            values.assign(first + stored.starts[columns[c]], first + stored.starts[columns[c] + 1]);
          }
          changed += describe(values, count - length(values), moments[columns[c]]);
        }
        return changed;
      });
  return found > 0;
}

}  // namespace pyprep
