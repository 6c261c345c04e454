// What this machine can do at best, on the pool's threads and with this build's instructions.
#pragma once

namespace pyprep::bench {

// Bytes a second, summing an array much larger than the caches.
double read_limit();

// Bytes a second, read plus written, copying such an array.
double copy_limit();

// Floating-point operations a second, with every operand in a register.
template <class T>
double arithmetic_limit();

}  // namespace pyprep::bench
