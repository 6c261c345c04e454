// A tile is stored as strips of a few rows, and columns as groups. Within a strip or a group the
// lines take turns, a packet at a time, so that the kernel reads three plain streams. On the
// diagonal, entries are halved and those below are zero, so that it has no edges to deal with.
#include "base/symmetric_product.h"

#include "base/host.h"
#include "base/parallel.h"
#include "base/product.h"

namespace pyprep {
namespace {

using simd::kWidth;
using simd::unroll;

constexpr int kStrip = simd::kRegisters >= 32 ? 4 : 2;
constexpr Index kEdgeBytes = 2048;  // Keeps a group of columns and their results in L1.
constexpr Index kBand = 32;         // So many rows of a tile stay in L2 while the groups pass.

// Where entry j of a line lies among `Lines` that take turns.
template <int Lines, class T>
constexpr std::size_t position(std::size_t line, std::size_t j) {
  return (j / kWidth<T> * Lines + line) * kWidth<T> + j % kWidth<T>;
}

// A group of columns and of their results, along one side of a tile.
template <class T>
struct Side {
  const T* x;
  T* y;
};

template <int kGroup, class T>
EIGEN_DONT_INLINE PYPREP_FLATTEN void multiply_strip(const T* strip, Index row, Range cols,
                                                     Side<T> down, Side<T> across) {
  constexpr int kStep = kWidth<T>;
  T factors[kStrip][kGroup];
  unroll<kStrip>([&](auto r) {
    unroll<kGroup>([&](auto c) { factors[r][c] = down.x[position<kGroup, T>(c, row + r)]; });
  });
  simd::Packet<T> sums[kStrip][kGroup] = {};
  for (Index j = cols.begin; j < cols.end; j += kStep) {
    simd::Packet<T> entries[kStrip];
    unroll<kStrip>([&](auto r) {
      entries[r] = simd::load(strip + j * kStrip + r * kStep);
      if (r * kStep * sizeof(T) % 64 == 0) simd::prefetch_ahead(strip + j * kStrip + r * kStep, 1);
    });
    unroll<kGroup>([&](auto c) {
      const Index at = j * kGroup + c * kStep;
      const auto x = simd::load(across.x + at);
      auto y = simd::load(across.y + at);
      unroll<kStrip>([&](auto r) {
        sums[r][c] = simd::pmadd(entries[r], x, sums[r][c]);
        y = simd::pmadd(entries[r], simd::broadcast(factors[r][c]), y);
      });
      simd::store(across.y + at, y);
    });
  }
  unroll<kStrip>([&](auto r) {
    unroll<kGroup>(
        [&](auto c) { down.y[position<kGroup, T>(c, row + r)] += simd::predux(sums[r][c]); });
  });
}

}  // namespace

template <class T>
PackedSymmetric<T>::PackedSymmetric(View a)
    : size_(a.rows), edge_(round_up(ceil_div(size_, ceil_div(size_, kEdgeBytes / sizeof(T))), 16)) {
  const Index count = ceil_div(size_, edge_);
  // Those on the diagonal have half the work, and come last to even out the threads.
  for (Index distance = count - 1; distance >= 0; --distance) {
    for (Index row = 0; row + distance < count; ++row) tiles_.push_back({row, row + distance});
  }
  entries_ = allocate<T>(length(tiles_), edge_ * edge_, "a symmetric matrix");
  parallel_for(length(tiles_), [&](Index t) {
    Eigen::Array<T, Eigen::Dynamic, 1> line(edge_);
    for (Index r = 0; r < edge_; ++r) {
      const Index i = tiles_[t].row * edge_ + r, left = tiles_[t].col * edge_;
      const Range stored{std::max(i, left), std::min(left + edge_, size_)};
      line.setZero();
      for (Index j = stored.begin; j < stored.end; ++j)
        line[j - left] = static_cast<T>(a.row(i)[j]);
      if (i >= left) line[i - left] /= 2;
      T* strip = &entries_(t, r / kStrip * kStrip * edge_);
      for (Index j = 0; j < edge_; j += kWidth<T>) {
        simd::store(strip + position<kStrip, T>(r % kStrip, j), simd::load(&line[j]));
      }
    }
  });
}

template <class T>
Matrix PackedSymmetric<T>::times(View v) const {
  const Index groups = ceil_div(v.cols, kGroup), span = edge_ * kGroup;
  // These have a row for each side of a tile.
  MatrixOf<T> x = MatrixOf<T>::Zero(ceil_div(size_, edge_), groups * span);
  Matrix y = Matrix::Zero(x.rows(), x.cols());
  const auto for_entries = [&](auto&& visit) {
    for (Index side = 0; side < x.rows(); ++side) {
      for (Index c = 0; c < v.cols; ++c) {
        const Index start = side * x.cols() + c / kGroup * span;
        for (Index r = 0; r < std::min(edge_, size_ - side * edge_); ++r) {
          visit(side * edge_ + r, c, start + position<kGroup, T>(c % kGroup, r));
        }
      }
    }
  };
  for_entries([&](Index i, Index c, Index at) { x.data()[at] = static_cast<T>(v(i, c)); });
  const auto multiply_tile = [&](Index t) {
    const auto [row, col] = tiles_[t];
    MatrixOf<T> part = MatrixOf<T>::Zero(2, x.cols());
    Range{0, edge_}.in_steps(kBand, [&, row = row, col = col](Range band) {
      for (Index at = 0; at < x.cols(); at += span) {
        for (Index r = band.begin; r < band.end; r += kStrip) {
          const Range cols{row == col ? r / kWidth<T> * kWidth<T> : 0, edge_};
          multiply_strip<kGroup, T>(&entries_(t, r * edge_), r, cols, {&x(row, at), &part(0, at)},
                                    {&x(col, at), &part(1, at)});
        }
      }
    });
    return part;
  };
  parallel_reduce(length(tiles_), multiply_tile, [&](Index t, const MatrixOf<T>& part) {
    y.row(tiles_[t].row) += part.row(0).template cast<double>();
    y.row(tiles_[t].col) += part.row(1).template cast<double>();
  });
  Matrix out(size_, v.cols);
  for_entries([&](Index i, Index c, Index at) { out(i, c) = y.data()[at]; });
  return out;
}

template <class T>
double PackedSymmetric<T>::cost(Index size, Index columns) {
  const double width = volume(round_up(columns, kGroup));
  const double bytes = volume(size, size, sizeof(T)) / 2;
  const double read = bytes > 24e6 ? kReadCost * bytes / sizeof(double) : 0;  // Beyond the cache.
  return read + volume(size) * width * (1.3 * kMultiplyCost<T> * volume(size) + 4);
}

template class PackedSymmetric<float>;
template class PackedSymmetric<double>;

}  // namespace pyprep
