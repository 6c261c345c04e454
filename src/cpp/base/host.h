// What the core asks of the program that embeds it.
#pragma once

#include <new>
#include <string>

#include "base/types.h"

namespace pyprep {

// Every hook is optional, and is never called from a pool thread.
struct Host {
  void (*check_interrupt)() = nullptr;     // Throws to abandon the call under way.
  double (*available_memory)() = nullptr;  // Bytes that may still be allocated.
};

Host& host();

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Throws OutOfMemory unless `copies` float64 matrices of this shape fit. Asking first matters
// because a container kills a process that overdraws, where malloc would have said yes.
void require_memory(Index rows, Index cols, double copies, const char* purpose);

// Whether so many bytes, which the caller can do without, leave plenty of room.
bool can_spare(double bytes);

// An uninitialised matrix whose size follows the user's data. Large ones ask for huge pages.
template <class T = double>
MatrixOf<T> allocate(Index rows, Index cols, const char* purpose);
Matrix allocate_zeros(Index rows, Index cols, const char* purpose);

}  // namespace pyprep
