#include "backends/linux/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "gtest/gtest.h"

namespace sandboxd {
namespace {

constexpr uint32_t kMissing = SECCOMP_RET_ERRNO | ENOSYS;
constexpr uint32_t kRefused = SECCOMP_RET_ERRNO | EPERM;

// Interprets the filter, so that calls too dangerous to make can be put to it.
uint32_t Verdict(const seccomp_data& call, bool allow_clone3 = false) {
  static const std::array filters = {*CompileSeccompFilter(false), *CompileSeccompFilter(true)};
  const std::string& bytes = filters.at(allow_clone3 ? 1 : 0);
  std::vector<sock_filter> program(bytes.size() / sizeof(sock_filter));
  std::memcpy(program.data(), bytes.data(), bytes.size());
  uint32_t value = 0;
  for (size_t at = 0;; ++at) {
    const sock_filter& step = program.at(at);
    const auto branch = [&](bool taken) { at += taken ? step.jt : step.jf; };
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&value, reinterpret_cast<const char*>(&call) + step.k, sizeof(value));
        break;
      case BPF_ALU | BPF_AND:
        value &= step.k;
        break;
      case BPF_JMP:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ:
        branch(value == step.k);
        break;
      case BPF_JMP | BPF_JGE:
        branch(value >= step.k);
        break;
      case BPF_JMP | BPF_JGT:
        branch(value > step.k);
        break;
      default:
        EXPECT_EQ(step.code, BPF_RET);
        return step.k;
    }
  }
}

seccomp_data Call(int number, uint64_t first = 0, uint64_t second = 0, uint64_t third = 0) {
  return {.nr = number, .arch = AUDIT_ARCH_X86_64, .args = {first, second, third}};
}

TEST(SeccompFilterTest, TheEdgesOfRangesAreExact) {
  for (const int number :
       {SYS_read, SYS_ptrace, SYS_getuid, SYS_chroot, SYS_sync, SYS_close_range}) {
    EXPECT_EQ(Verdict(Call(number)), SECCOMP_RET_ALLOW) << number;
  }
  for (const int number : {SYS_syslog, SYS_acct, SYS_bpf, SYS_mount, SYS_setns}) {
    EXPECT_EQ(Verdict(Call(number)), kRefused) << number;
  }
  for (const int number : {SYS_uselib, SYS_adjtimex, SYS_modify_ldt, SYS_io_uring_setup, SYS_fsopen,
                           SYS_clone3, SYS_pidfd_getfd, SYS_mount_setattr, SYS_kcmp}) {
    EXPECT_EQ(Verdict(Call(number)), kMissing) << number;
  }
  for (int number = 463; number < 2000; ++number)
    EXPECT_EQ(Verdict(Call(number)), kMissing) << number;
}

TEST(SeccompFilterTest, OtherArchitecturesAreKilled) {
  EXPECT_EQ(Verdict({.nr = SYS_read, .arch = AUDIT_ARCH_I386}), SECCOMP_RET_KILL_PROCESS);
  EXPECT_EQ(Verdict(Call(__X32_SYSCALL_BIT | SYS_read)), SECCOMP_RET_KILL_PROCESS);
}

TEST(SeccompFilterTest, ArgumentsDecideWhateverTheirUpperHalf) {
  constexpr uint64_t kUpper = uint64_t{1} << 32U;
  EXPECT_EQ(Verdict(Call(SYS_clone, CLONE_VM)), SECCOMP_RET_ALLOW);
  EXPECT_EQ(Verdict(Call(SYS_clone, kUpper | CLONE_NEWUSER)), kRefused);
  EXPECT_EQ(Verdict(Call(SYS_prlimit64, 2, 0, 1)), SECCOMP_RET_ALLOW);
  EXPECT_EQ(Verdict(Call(SYS_prlimit64, kUpper | 1, 0, 1)), kRefused);
  EXPECT_EQ(Verdict(Call(SYS_ioctl, 0, kUpper | 0x5412)), kRefused);
  EXPECT_EQ(Verdict(Call(SYS_clone3), /*allow_clone3=*/true), SECCOMP_RET_ALLOW);
}

}  // namespace
}  // namespace sandboxd
