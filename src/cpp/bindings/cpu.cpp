// Built without instruction-set flags, so that it can be asked which of the others will run.
#include <pybind11/pybind11.h>

#if defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(__x86_64__) || defined(_M_X64)
struct Registers {
  unsigned eax, ebx, ecx, edx;
};

Registers cpuid(unsigned leaf) {
  Registers r{};
#ifdef _M_X64
  __cpuidex(reinterpret_cast<int*>(&r), static_cast<int>(leaf), 0);
#else
  __cpuid_count(leaf, 0, r.eax, r.ebx, r.ecx, r.edx);
#endif
  return r;
}

// Which registers the operating system saves.
unsigned saved_state() {
#ifdef _M_X64
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low = 0, high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

template <class... Bits>
bool has(unsigned value, Bits... bits) {
  return (... && (value >> bits & 1));
}

// The levels of the x86-64 psABI.
int level() {
  const bool v3 = cpuid(0).eax >= 7 &&
                  has(cpuid(1).ecx, 12, 22, 27, 28, 29) &&  // FMA, MOVBE, OSXSAVE, AVX, F16C
                  has(cpuid(7).ebx, 3, 5, 8) &&             // BMI1, AVX2, BMI2
                  has(cpuid(0x80000001).ecx, 5) &&          // LZCNT
                  has(saved_state(), 1, 2);
  if (!v3) return 1;
  // AVX-512 F, DQ, CD, BW and VL.
  return has(cpuid(7).ebx, 16, 17, 28, 30, 31) && has(saved_state(), 5, 6, 7) ? 4 : 3;
}
#else
int level() { return 1; }
#endif

}  // namespace

PYBIND11_MODULE(_cpu, m) { m.def("level", &level); }
