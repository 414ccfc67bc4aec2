#ifndef DAEMON_STORE_EVENT_LOG_H_
#define DAEMON_STORE_EVENT_LOG_H_

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/store/records.h"

namespace sandboxd {

// The newest stored events, in memory, so that watchers cost the database nothing.
class EventLog {
 public:
  void Append(std::vector<Event> events) {
    if (events.empty()) return;
    for (Event& event : events) events_.push_back(std::move(event));
    while (events_.size() > kMaxEvents) events_.pop_front();
    appended_.NotifyAll();
  }

  // Zero if there has been no event.
  uint64_t last_sequence() const { return events_.empty() ? 0 : events_.back().sequence; }

  // Null if it is no longer kept, or has not happened. Valid until the caller next waits.
  const Event* Find(uint64_t sequence) const {
    if (sequence > last_sequence() || last_sequence() - sequence >= events_.size()) return nullptr;
    return &events_[events_.size() - 1 - (last_sequence() - sequence)];
  }

  Task<> AwaitAfter(uint64_t sequence) {
    while (last_sequence() <= sequence) co_await appended_.Wait();
  }

 private:
  std::deque<Event> events_;
  Condition appended_;
};

}  // namespace sandboxd

#endif  // DAEMON_STORE_EVENT_LOG_H_
