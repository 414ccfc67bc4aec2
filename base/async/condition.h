#ifndef BASE_ASYNC_CONDITION_H_
#define BASE_ASYNC_CONDITION_H_

#include <boost/intrusive/list.hpp>
#include <coroutine>

#include "base/async/task_tag.h"

namespace sandboxd {

// Lets tasks wait for a change:  while (!ready) co_await changed.Wait();
// Tasks that still wait when it is destroyed are never resumed.
class Condition {
 public:
  class Waiter : public boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
   public:
    explicit Waiter(Condition& condition) : condition_(condition) {}

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<> handle) {
      task_ = SuspendedTask(handle);
      condition_.waiters_.push_back(*this);
    }
    void await_resume() const {}

   private:
    friend Condition;

    Condition& condition_;
    SuspendedTask task_;
  };

  [[nodiscard]] Waiter Wait() { return Waiter(*this); }

  // Has the event loop resume the tasks that wait now, in order. None runs before this returns.
  void NotifyAll();

 private:
  using Waiters = boost::intrusive::list<Waiter, boost::intrusive::constant_time_size<false>>;

  static Waiters& Notified();
  static void ResumeNotified();

  Waiters waiters_;
};

}  // namespace sandboxd

#endif  // BASE_ASYNC_CONDITION_H_
