// Parallel loops on one fork-safe pool.
//
// How work is cut into tasks depends on the shape of the problem alone, and partial results merge
// in task order, so the thread count changes no bit of any result. Costs are rough nanoseconds on
// one core.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "base/types.h"

namespace pyprep {

int thread_count();
void set_thread_count(int count);

// Makes the loops of the calling thread serial, for callers that bring their own parallelism.
void set_serial(bool serial);

bool on_pool_thread();

// Throws if the user has interrupted, or if a sibling task has failed. Cheap to call often.
void check_interrupt();

// Runs task(0) .. task(count - 1) and rethrows the first exception. Nested loops are serial.
void run_tasks(Index count, const std::function<void(Index)>& task);

template <class Task>
void parallel_for(Index count, Task&& task) {
  if (count == 1) return task(Index{0});
  run_tasks(count, std::ref(task));
}

// Cuts 0 .. size into ranges long enough to repay a dispatch and short enough to interrupt.
class Partition {
 public:
  // `task_overhead` is what each range costs besides its items. Ranges start at multiples of
  // `granule`.
  Partition(Index size, double item_cost, double task_overhead = 0, Index granule = 1);

  // Ranges between the given increasing edges.
  explicit Partition(Indices edges) : size_(0), step_(1), edges_(std::move(edges)) {}

  Index count() const { return edges_.empty() ? ceil_div(size_, step_) : length(edges_) - 1; }
  Range operator[](Index i) const {
    if (!edges_.empty()) return {edges_[i], edges_[i + 1]};
    return {i * step_, std::min(size_, (i + 1) * step_)};
  }

 private:
  Index size_;
  Index step_;
  Indices edges_;
};

template <class Body>
void for_ranges(const Partition& parts, Body&& body) {
  parallel_for(parts.count(), [&](Index i) { body(parts[i]); });
}

template <class Body>
void for_ranges(Index size, double item_cost, Body&& body) {
  for_ranges(Partition(size, item_cost, 0, 16), body);
}

// Computes map(i) in parallel and hands the results to merge(i, result) in order of i. A result
// lives only until its turn, so memory follows the number of threads and not of tasks.
template <class Map, class Merge>
void parallel_reduce(Index count, Map&& map, Merge&& merge) {
  if (count == 1) return merge(Index{0}, map(Index{0}));
  std::mutex mutex;  // Guards `waiting`, `next` and whatever merge writes.
  std::vector<std::optional<decltype(map(Index{}))>> waiting(count);
  Index next = 0;
  parallel_for(count, [&](Index i) {
    auto result = map(i);
    const std::lock_guard lock(mutex);
    waiting[i] = std::move(result);
    for (; next < count && waiting[next]; ++next) {
      merge(next, std::move(*waiting[next]));
      waiting[next].reset();
    }
  });
}

// The sum of map(range) over a partition that is not empty.
template <class Map>
auto sum_ranges(const Partition& parts, Map&& map) {
  decltype(map(Range{})) total{};
  parallel_reduce(
      parts.count(), [&](Index i) { return map(parts[i]); },
      [&](Index i, auto&& part) {
        if (i == 0) {
          total = std::move(part);
        } else {
          total += part;
        }
      });
  return total;
}

}  // namespace pyprep
