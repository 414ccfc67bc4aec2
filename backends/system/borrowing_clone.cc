#include "backends/system/borrowing_clone.h"

#include <cerrno>
#include <cstdint>

#include "backends/system/linux_calls.h"

namespace sandboxd {
namespace {

[[noreturn]] void RunBorrower(const std::function<void()>* child) {
  (*child)();
  _exit(127);
}

}  // namespace

pid_t CloneBorrowingMemory(int cgroup, const std::function<void()>& child) {
#ifdef __x86_64__
  clone_args arguments = {};
  arguments.flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP;
  arguments.exit_signal = SIGCHLD;
  arguments.cgroup = cgroup;
  int64_t result = cgroup < 0 ? SYS_clone : SYS_clone3;
  const uint64_t first =
      cgroup < 0 ? CLONE_VM | CLONE_VFORK | SIGCHLD : reinterpret_cast<uint64_t>(&arguments);
  const uint64_t second = cgroup < 0 ? 0 : sizeof(arguments);
  // libc has no wrapper of clone3, and the child must not return from syscall(): its next call
  // would overwrite the address that the parent returns to. So it goes on beneath this frame's red
  // zone.
  asm volatile(
      "syscall\n"
      "test %%rax, %%rax\n"
      "jnz 1f\n"
      "sub $128, %%rsp\n"
      "and $-16, %%rsp\n"
      "mov %%rbx, %%rdi\n"
      "call *%%rdx\n"
      "1:"
      : "+a"(result)
      : "D"(first), "S"(second), "b"(&child), "d"(&RunBorrower)
      : "rcx", "r11", "cc", "memory");
  if (result < 0) errno = static_cast<int>(-result);
  return result < 0 ? -1 : static_cast<pid_t>(result);
#else
  const pid_t pid = Clone(0, cgroup);
  if (pid == 0) RunBorrower(&child);
  return pid;
#endif
}

}  // namespace sandboxd
