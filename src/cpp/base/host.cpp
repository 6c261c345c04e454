#include "base/host.h"

#include <cstdint>
#include <cstdio>

#include "base/parallel.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pyprep {
namespace {

// A first touch of 4 kB pages costs several times the write itself.
void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::uintptr_t bytes) {
#ifdef __linux__
  constexpr std::uintptr_t kPage = 4096, kWorthwhile = 4 << 20;
  if (bytes < kWorthwhile) return;
  const std::uintptr_t skip = kPage - reinterpret_cast<std::uintptr_t>(data) % kPage;
  madvise(static_cast<char*>(data) + skip, bytes - skip, MADV_HUGEPAGE);
#endif
}

}  // namespace

Host& host() {
  static Host hooks;
  return hooks;
}

void require_memory(Index rows, Index cols, double copies, const char* purpose) {
  constexpr double kAlwaysGranted = 128e6, kGiB = 1 << 30;
  const double bytes = volume(rows, cols, copies, sizeof(double));
  if (bytes < kAlwaysGranted || !host().available_memory || on_pool_thread()) return;
  const double available = host().available_memory();
  if (bytes <= available) return;
  char message[256];
  std::snprintf(message, sizeof message,
                "Unable to allocate %.1f GiB for %s (%lld x %lld): %.1f GiB is available.",
                bytes / kGiB, purpose, static_cast<long long>(rows), static_cast<long long>(cols),
                available / kGiB);
  throw OutOfMemory(message);
}

bool can_spare(double bytes) {
  return bytes < 16e6 || !host().available_memory || on_pool_thread() ||
         3 * bytes < host().available_memory();
}

template <class T>
MatrixOf<T> allocate(Index rows, Index cols, const char* purpose) {
  require_memory(rows, cols, volume(sizeof(T)) / sizeof(double), purpose);
  MatrixOf<T> m(rows, cols);
  prefer_huge_pages(m.data(), m.size() * sizeof(T));
  return m;
}

template MatrixOf<std::int8_t> allocate(Index, Index, const char*);
template MatrixOf<std::int16_t> allocate(Index, Index, const char*);
template MatrixOf<float> allocate(Index, Index, const char*);
template Matrix allocate(Index, Index, const char*);

Matrix allocate_zeros(Index rows, Index cols, const char* purpose) {
  Matrix m = allocate(rows, cols, purpose);
  for_ranges(m.size(), 0.3, [&](Range r) { std::fill_n(m.data() + r.begin, r.size(), 0.0); });
  return m;
}

}  // namespace pyprep
