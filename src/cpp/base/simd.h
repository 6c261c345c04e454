// Eigen's vector registers, for the few loops that a compiler does not find by itself.
#pragma once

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

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> load(const T* from) {
  return Eigen::internal::ploadu<Packet<T>>(from);
}

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> broadcast(T value) {
  return Eigen::internal::pset1<Packet<T>>(value);
}

template <class T>
EIGEN_ALWAYS_INLINE void store(T* to, const Packet<T>& value) {
  Eigen::internal::pstoreu(to, value);
}

using Eigen::internal::pmadd;
using Eigen::internal::predux;
using Eigen::internal::prefetch;
using Eigen::internal::ptranspose;

// Calls body(0) .. body(N - 1) with compile-time indices, which keeps arrays in registers.
template <class Body, int... I>
EIGEN_ALWAYS_INLINE void unroll(Body&& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>{}), ...);
}

template <int N, class Body>
EIGEN_ALWAYS_INLINE void unroll(Body&& body) {
  unroll(body, std::make_integer_sequence<int, N>{});
}

}  // namespace pyprep::simd
