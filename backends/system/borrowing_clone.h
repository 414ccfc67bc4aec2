#ifndef BACKENDS_SYSTEM_BORROWING_CLONE_H_
#define BACKENDS_SYSTEM_BORROWING_CLONE_H_

#include <sys/types.h>

#include <functional>

namespace sandboxd {

// As Clone, but as vfork() is to fork(), which saves the copying of page tables and their faults.
// `child` runs on the caller's memory and stack. It must allocate nothing, and execute or exit. The
// caller waits until then, and can only be killed meanwhile.
pid_t CloneBorrowingMemory(int cgroup, const std::function<void()>& child);

}  // namespace sandboxd

#endif  // BACKENDS_SYSTEM_BORROWING_CLONE_H_
