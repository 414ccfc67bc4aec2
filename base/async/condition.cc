#include "base/async/condition.h"

#include "base/async/event_loop.h"

namespace sandboxd {

void Condition::NotifyAll() {
  if (waiters_.empty()) return;
  if (Notified().empty()) EventLoop::Post(&ResumeNotified);
  Notified().splice(Notified().end(), waiters_);
}

Condition::Waiters& Condition::Notified() {
  static auto* const notified = new Waiters;
  return *notified;
}

// Those notified meanwhile wait for the next turn, so that descriptors and timers get theirs.
void Condition::ResumeNotified() {
  Waiters turn;
  turn.swap(Notified());
  while (!turn.empty()) {
    const SuspendedTask task = turn.front().task_;
    turn.pop_front();
    task.Resume();
  }
}

}  // namespace sandboxd
