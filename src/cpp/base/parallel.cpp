#include "base/parallel.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>
#include <utility>

#include "base/host.h"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pyprep {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Solvers start a loop every few hundred microseconds, and waking a sleeping thread takes about
// fifty, so idle threads stay awake this long.
constexpr auto kLinger = 300us;
constexpr auto kInterruptPeriod = 50ms;

struct Cancelled : std::exception {};

struct Loop {
  const std::function<void(Index)>* task = nullptr;
  Index count = 0;
  std::atomic<Index> claimed{0};
  std::atomic<Index> finished{0};
  std::atomic<bool> failed{false};
  std::mutex mutex;  // Guards `error`, and orders the last task with the caller's wait.
  std::condition_variable done;
  std::exception_ptr error;

  void fail() {
    const std::lock_guard lock(mutex);
    if (!failed.exchange(true)) error = std::current_exception();
  }
};

struct Workers {
  std::mutex mutex;  // Guards `pool`.
  std::shared_ptr<Eigen::ThreadPool> pool;
  std::atomic<int> queued{0};  // Invitations to join a loop that no thread has taken yet.
};

std::atomic<int> requested_threads{1};
thread_local bool is_serial = false;
thread_local bool is_pool_thread = false;
thread_local Loop* current_loop = nullptr;

// Never freed: threads cannot be joined during interpreter exit, and after a fork they are gone.
Workers* workers = new Workers;
#ifndef _WIN32
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { workers = new Workers; });
#endif

std::shared_ptr<Eigen::ThreadPool> pool_of(int size) {
  const std::lock_guard lock(workers->mutex);
  if (!workers->pool || workers->pool->NumThreads() < size) {
    workers->pool = std::make_shared<Eigen::ThreadPool>(size, /*allow_spinning=*/false);
  }
  return workers->pool;
}

template <class Ready>
bool linger_until(Ready&& ready) {
  const auto deadline = Clock::now() + kLinger;
  while (!ready()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

void take_tasks(Loop& loop) {
  current_loop = &loop;
  for (Index i; (i = loop.claimed.fetch_add(1)) < loop.count;) {
    try {
      if (!loop.failed) {
        check_interrupt();
        (*loop.task)(i);
      }
    } catch (const std::exception&) {
      loop.fail();
    }
    if (loop.finished.fetch_add(1) + 1 == loop.count) {
      const std::lock_guard lock(loop.mutex);
      loop.done.notify_one();
    }
  }
  current_loop = nullptr;
}

// Waits for the tasks and not for the threads, so a thread that wakes late delays nobody.
void await_tasks(Loop& loop) {
  const auto finished = [&] { return loop.finished == loop.count; };
  if (linger_until(finished)) return;
  for (;;) {
    {
      std::unique_lock lock(loop.mutex);
      if (loop.done.wait_for(lock, kInterruptPeriod, finished)) return;
    }
    try {
      check_interrupt();
    } catch (const std::exception&) {
      loop.fail();
    }
  }
}

}  // namespace

int thread_count() { return requested_threads; }
void set_thread_count(int count) { requested_threads = std::max(count, 1); }
void set_serial(bool serial) { is_serial = serial; }
bool on_pool_thread() { return is_pool_thread; }

void check_interrupt() {
  if (current_loop && current_loop->failed) throw Cancelled();
  if (is_pool_thread || !host().check_interrupt) return;
  thread_local Clock::time_point next_check;
  const auto now = Clock::now();
  if (now < next_check) return;
  next_check = now + kInterruptPeriod;
  host().check_interrupt();
}

void run_tasks(Index count, const std::function<void(Index)>& task) {
  const int threads = is_serial || current_loop ? 1 : thread_count();
  if (threads == 1 || count <= 1) {
    for (Index i = 0; i < count; ++i) {
      check_interrupt();
      task(i);
    }
    return;
  }
  const auto loop = std::make_shared<Loop>();
  loop->task = &task;
  loop->count = count;
  const auto pool = pool_of(threads - 1);
  for (Index i = 1; i < std::min<Index>(threads, count); ++i) {
    ++workers->queued;
    pool->Schedule([loop, caller = std::this_thread::get_id(), &queued = workers->queued] {
      --queued;
      if (std::this_thread::get_id() == caller) return;  // Eigen's answer to a full queue.
      is_pool_thread = true;
      take_tasks(*loop);
      linger_until([&] { return queued > 0; });
    });
  }
  take_tasks(*loop);
  await_tasks(*loop);
  if (loop->failed) std::rethrow_exception(std::exchange(loop->error, nullptr));
}

Partition::Partition(Index size, double item_cost, double task_overhead, Index granule)
    : size_(size) {
  constexpr double kShortest = 25e3, kLongest = 20e6, kEnough = 64;
  const double total = volume(size) * item_cost;
  // Overhead is held to a sixteenth of the work, but two tasks may spend more: they halve the time.
  double count = total / (kShortest + 16 * task_overhead);
  if (count < 2 && total > 2 * kShortest + 4 * task_overhead) count = 2;
  count = std::clamp(count, 1.0, std::max(kEnough, total / kLongest));
  // Threads come in powers of two more often than not.
  const Index tasks = Index{1} << std::ilogb(count);
  step_ = std::max(granule, round_up(ceil_div(size, tasks), granule));
}

}  // namespace pyprep
