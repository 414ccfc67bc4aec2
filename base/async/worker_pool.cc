#include "base/async/worker_pool.h"

namespace sandboxd {

WorkerPool::WorkerPool(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Serve(); });
}

WorkerPool::~WorkerPool() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
  changed_.SignalAll();
}

void WorkerPool::Enqueue(absl::AnyInvocable<void()> work) {
  {
    const absl::MutexLock lock(mutex_);
    queue_.push_back(std::move(work));
  }
  changed_.Signal();
}

void WorkerPool::Serve() {
  while (true) {
    absl::AnyInvocable<void()> work;
    {
      const absl::MutexLock lock(mutex_);
      while (queue_.empty() && !stopping_) changed_.Wait(&mutex_);
      if (queue_.empty()) return;
      work = std::move(queue_.front());
      queue_.pop_front();
    }
    work();
  }
}

}  // namespace sandboxd
