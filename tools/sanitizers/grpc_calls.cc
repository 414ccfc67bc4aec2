// Shows ThreadSanitizer the order that gRPC gives with atomics, which it cannot see in a library
// that is not instrumented: a batch of operations starts before its callback runs, a reactor is
// bound before it is cancelled, and all its reactions come before OnDone.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpcpp/support/callback_common.h>
#include <grpcpp/support/server_callback.h>
#include <sanitizer/tsan_interface.h>

namespace {

using grpc::internal::CallbackWithStatusTag;
using grpc::internal::CallbackWithSuccessTag;

template <typename Function>
Function* InLibrary(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// An explicit instantiation may name a private member, and so defines this.
void RunPrivately(CallbackWithStatusTag& tag, bool ok);
template <void (CallbackWithStatusTag::*kRun)(bool)>
struct PrivateRun {
  friend void RunPrivately(CallbackWithStatusTag& tag, bool ok) { (tag.*kRun)(ok); }
};
template struct PrivateRun<&CallbackWithStatusTag::Run>;

}  // namespace

// These two take the place of the library's definitions, and call them.

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static auto* const theirs = InLibrary(grpc_call_start_batch, "grpc_call_start_batch");
  if (tag != nullptr) __tsan_release(tag);
  return theirs(call, ops, nops, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const theirs = InLibrary(grpc_completion_queue_next, "grpc_completion_queue_next");
  const grpc_event event = theirs(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE && event.tag != nullptr) __tsan_acquire(event.tag);
  return event;
}

// By their symbols, these two take the place of each tag's inline function StaticRun.
// NOLINTBEGIN(misc-use-internal-linkage)

void RunWithSuccess(grpc_completion_queue_functor* tag, int ok) __asm__(
    "_ZN4grpc8internal22CallbackWithSuccessTag9StaticRunEP29grpc_completion_queue_functori");
void RunWithSuccess(grpc_completion_queue_functor* tag, int ok) {
  __tsan_acquire(tag);
  static_cast<CallbackWithSuccessTag*>(tag)->force_run(ok != 0);
}

void RunWithStatus(grpc_completion_queue_functor* tag, int ok) __asm__(
    "_ZN4grpc8internal21CallbackWithStatusTag9StaticRunEP29grpc_completion_queue_functori");
void RunWithStatus(grpc_completion_queue_functor* tag, int ok) {
  __tsan_acquire(tag);
  RunPrivately(*static_cast<CallbackWithStatusTag*>(tag), ok != 0);
}

// NOLINTEND(misc-use-internal-linkage)

// These two take the place of the library's, so that the counts are changed where it can see them.

void grpc::internal::ServerCallbackCall::CallOnCancel(ServerReactor* reactor) {
  __tsan_acquire(&on_cancel_conditions_remaining_);
  Ref();
  RunAsync([this, reactor] {
    reactor->OnCancel();
    MaybeDone();
  });
}

void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool /*inline_ondone*/) {
  __tsan_acquire(&callbacks_outstanding_);
  RunAsync([this] { CallOnDone(); });
}
