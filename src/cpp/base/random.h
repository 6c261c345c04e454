// Random numbers that depend on a counter alone, and so not on threads, platform or order of use.
#pragma once

#include <cstdint>
#include <utility>

#include "base/types.h"

namespace pyprep {

// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
inline std::uint64_t random_bits(std::uint64_t counter) {
  std::uint64_t z = (counter + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// Uniform on [0, 1).
inline double random_unit(std::uint64_t counter) {
  return static_cast<double>(static_cast<std::int64_t>(random_bits(counter) >> 11)) * 0x1p-53;
}

// One row from each of `count` equal parts of a table, which has at least that many.
inline Indices stratified_rows(Index rows, Index count) {
  Indices chosen(count);
  for (Index i = 0; i < count; ++i) {
    const Range stratum{i * rows / count, (i + 1) * rows / count};
    chosen[i] = stratum.begin + static_cast<Index>(random_bits(i) % stratum.size());
  }
  return chosen;
}

// Advances the counter by the numbers that it draws.
template <class T>
void shuffle(std::vector<T>& items, std::uint64_t& counter) {
  for (auto size = items.size(); size > 1; --size) {
    std::swap(items[size - 1], items[random_bits(counter++) % size]);
  }
}

}  // namespace pyprep
