// Shows ThreadSanitizer the order that Abseil's locks give, which it cannot see in a library that
// is not instrumented. These definitions take the place of the library's, also for gRPC, and call
// them.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <cstdlib>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);

namespace {

// Calls the library's definition of the member function `kOurs`.
template <auto kOurs, typename Object, typename... Arguments>
auto CallLibrary(Object* object, Arguments&&... arguments) {
  // In the Itanium ABI, a pointer to a member that is not virtual begins with the code's address.
  static const auto theirs = [] {
    auto member = kOurs;
    void*& code = *reinterpret_cast<void**>(&member);
    Dl_info ours = {};
    code = dladdr(code, &ours) != 0 && ours.dli_sname ? dlsym(RTLD_NEXT, ours.dli_sname) : nullptr;
    if (code == nullptr) std::abort();
    return member;
  }();
  // Whichever thread passes a lock on evaluates the conditions of those that wait for it.
  struct IgnoreAccesses {
    IgnoreAccesses() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
    ~IgnoreAccesses() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
  } const ignore;
  return (object->*theirs)(std::forward<Arguments>(arguments)...);
}

bool AcquireIf(bool held, const void* lock) {
  if (held) __tsan_acquire(const_cast<void*>(lock));
  return held;
}

}  // namespace

namespace absl {

using synchronization_internal::KernelTimeout;

void Mutex::lock() {
  CallLibrary<&Mutex::lock>(this);
  __tsan_acquire(this);
}

void Mutex::lock_shared() {
  CallLibrary<&Mutex::lock_shared>(this);
  __tsan_acquire(this);
}

bool Mutex::try_lock() { return AcquireIf(CallLibrary<&Mutex::try_lock>(this), this); }

void Mutex::unlock() {
  __tsan_release(this);
  CallLibrary<&Mutex::unlock>(this);
}

void Mutex::unlock_shared() {
  __tsan_release(this);
  CallLibrary<&Mutex::unlock_shared>(this);
}

bool Mutex::LockWhenCommon(const Condition& cond, KernelTimeout t, bool write) {
  const bool holds = CallLibrary<&Mutex::LockWhenCommon>(this, cond, t, write);
  __tsan_acquire(this);
  return holds;
}

bool Mutex::AwaitCommon(const Condition& cond, KernelTimeout t) {
  __tsan_release(this);
  const bool holds = CallLibrary<&Mutex::AwaitCommon>(this, cond, t);
  __tsan_acquire(this);
  return holds;
}

void ReleasableMutexLock::Release() { std::exchange(mu_, nullptr)->unlock(); }

bool CondVar::WaitCommon(Mutex* mutex, KernelTimeout t) {
  __tsan_release(mutex);
  const bool timed_out = CallLibrary<&CondVar::WaitCommon>(this, mutex, t);
  __tsan_acquire(mutex);
  return timed_out;
}

// HasBeenNotified is inlined, and so seen to load that member.
void Notification::Notify() {
  __tsan_release(&notified_yet_);
  CallLibrary<&Notification::Notify>(this);
}

void Notification::WaitForNotification() const {
  CallLibrary<&Notification::WaitForNotification>(this);
  AcquireIf(true, &notified_yet_);
}

bool Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  return AcquireIf(CallLibrary<&Notification::WaitForNotificationWithTimeout>(this, timeout),
                   &notified_yet_);
}

bool Notification::WaitForNotificationWithDeadline(Time deadline) const {
  return AcquireIf(CallLibrary<&Notification::WaitForNotificationWithDeadline>(this, deadline),
                   &notified_yet_);
}

}  // namespace absl
