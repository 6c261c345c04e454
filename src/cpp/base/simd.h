// Eigen's vector registers, for the few loops that a compiler does not find by itself.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "base/types.h"

#define PYPREP_RESTRICT __restrict

// Compilers give up inlining Eigen's longer expressions, which then run through memory.
#ifdef __GNUC__
#define PYPREP_FLATTEN __attribute__((flatten))
#else
#define PYPREP_FLATTEN
#endif

namespace pyprep::simd {

template <class T>
using Packet = typename Eigen::internal::packet_traits<T>::type;
template <class T>
inline constexpr int kWidth = Eigen::internal::packet_traits<T>::size;
template <class T>
using Square = Eigen::internal::PacketBlock<Packet<T>, kWidth<T>>;
inline constexpr int kRegisters = EIGEN_ARCH_DEFAULT_NUMBER_OF_REGISTERS;

// AVX-512 takes rows of a few values in half a register, which saves padding them.
template <class T>
inline constexpr int kLeastWidth = std::min<int>(kWidth<T>, 32 / sizeof(T));
template <class T, int Lanes>
using PacketOf = typename Eigen::internal::find_best_packet<T, Lanes>::type;

// How many values it takes to hold a row of `count` in whole packets.
template <class T>
constexpr Index padded(Index count) {
  return round_up(count, count <= kLeastWidth<T> ? kLeastWidth<T> : kWidth<T>);
}

template <class T>
constexpr bool fills_one_packet(Index count) {
  return count == kLeastWidth<T> || count == kWidth<T>;
}

template <int Lanes, class T>
EIGEN_ALWAYS_INLINE PacketOf<T, Lanes> load(const T* from) {
  return Eigen::internal::ploadu<PacketOf<T, Lanes>>(from);
}

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> load(const T* from) {
  return load<kWidth<T>>(from);
}

// Real is T, or double.
template <class Real, class T>
EIGEN_ALWAYS_INLINE Packet<Real> load_as(const T* from) {
  if constexpr (std::is_same_v<T, Real>) {
    return load(from);
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(EIGEN_VECTORIZE_AVX)
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    double wide[kWidth<double>];
    std::copy_n(from, kWidth<double>, wide);
    return load<double>(wide);
#endif
  }
}

// Of one or two bytes each.
template <class T>
EIGEN_ALWAYS_INLINE Packet<float> load_integers(const T* from) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return _mm512_cvtepi32_ps(sizeof(T) == 1 ? _mm512_cvtepi8_epi32(_mm_loadu_epi8(from))
                                           : _mm512_cvtepi16_epi32(_mm256_loadu_epi16(from)));
#elif defined(EIGEN_VECTORIZE_AVX2)
  const auto* packed = reinterpret_cast<const __m128i*>(from);
  return _mm256_cvtepi32_ps(sizeof(T) == 1 ? _mm256_cvtepi8_epi32(_mm_loadl_epi64(packed))
                                           : _mm256_cvtepi16_epi32(_mm_loadu_si128(packed)));
#else
  float wide[kWidth<float>];
  std::copy_n(from, kWidth<float>, wide);
  return load<float>(wide);
#endif
}

template <int Lanes, class T>
EIGEN_ALWAYS_INLINE PacketOf<T, Lanes> broadcast(T value) {
  return Eigen::internal::pset1<PacketOf<T, Lanes>>(value);
}

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> broadcast(T value) {
  return broadcast<kWidth<T>>(value);
}

template <class T, class Values>
EIGEN_ALWAYS_INLINE void store(T* to, const Values& value) {
  Eigen::internal::pstoreu(to, value);
}

using Eigen::internal::padd;
using Eigen::internal::pmadd;
using Eigen::internal::pmul;
using Eigen::internal::predux;
using Eigen::internal::ptranspose;

template <class T>
EIGEN_ALWAYS_INLINE void prefetch(const T* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
  asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
#else
  Eigen::internal::prefetch(address);
#endif
}

// Asks for `count` values that lie a page further on. The processor's own prefetcher takes short
// rows that are read side by side for a jumble, and is slow to restart after a pause.
template <class T>
EIGEN_ALWAYS_INLINE void prefetch_ahead(const T* from, Index count) {
  constexpr Index kPage = 4096 / sizeof(T), kLine = 64 / sizeof(T);
  for (Index i = 0; i < count; i += kLine) prefetch(from + kPage + i);
}

// Takes each float32 lane of a and b for two 16-bit integers, and adds both products to that lane
// of the sum. Only x86 does this faster than it multiplies floats.
#if defined(EIGEN_VECTORIZE_SSE2) && defined(__GNUC__)
inline constexpr bool kMultipliesPairs = true;
using Integers = std::int32_t __attribute__((vector_size(sizeof(Packet<float>))));

EIGEN_ALWAYS_INLINE Integers add_pair_products(Packet<float> a, Packet<float> b, Integers sum) {
#if defined(EIGEN_VECTORIZE_AVX512)
  return sum + Integers(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(EIGEN_VECTORIZE_AVX2)
  return sum + Integers(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#else
  return sum + Integers(_mm_madd_epi16(__m128i(a), __m128i(b)));
#endif
}
#else
inline constexpr bool kMultipliesPairs = false;
using Integers = std::array<std::int32_t, kWidth<float>>;

inline Integers add_pair_products(Packet<float> a, Packet<float> b, Integers sum) {
  using Halves = std::array<std::int16_t, 2 * kWidth<float>>;
  const auto left = Eigen::numext::bit_cast<Halves>(a), right = Eigen::numext::bit_cast<Halves>(b);
  for (int i = 0; i < 2 * kWidth<float>; ++i) sum[i / 2] += left[i] * right[i];
  return sum;
}
#endif

EIGEN_ALWAYS_INLINE void store(std::int32_t* to, const Integers& value) {
  std::memcpy(to, &value, sizeof value);
}

// Calls body(0) .. body(N - 1) with compile-time indices, which keeps arrays in registers.
template <class Body, int... I>
EIGEN_ALWAYS_INLINE void unroll(Body&& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>{}), ...);
}

template <int N, class Body>
EIGEN_ALWAYS_INLINE void unroll(Body&& body) {
  unroll(body, std::make_integer_sequence<int, N>{});
}

// Calls body(width), with a compile-time width if it is small, so that short loops unroll.
template <class Body>
void with_width(Index width, Body&& body) {
  constexpr int kLeast = 3, kCount = 5;
  unroll<kCount>([&](auto i) {
    if (width == kLeast + i) body(std::integral_constant<Index, kLeast + decltype(i)::value>{});
  });
  if (width < kLeast || width >= kLeast + kCount) body(width);
}

// An array of such a width.
template <class T, class Width>
auto short_row(T* data, Width width) {
  constexpr int kSize = [] {
    if constexpr (std::is_integral_v<Width>) {
      return int{Eigen::Dynamic};
    } else {
      return int{Width::value};
    }
  }();
  using Row = Eigen::Array<double, kSize, 1>;
  return Eigen::Map<std::conditional_t<std::is_const_v<T>, const Row, Row>>(data, Index{width});
}

}  // namespace pyprep::simd
