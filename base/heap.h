#ifndef BASE_HEAP_H_
#define BASE_HEAP_H_

#include <malloc.h>

namespace sandboxd {

// For a program's start. gRPC's streams allocate and free a buffer for each message. By default
// malloc would hand each one back to the kernel, and pay for fresh pages for the next.
inline void KeepStreamBuffersInHeap() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

}  // namespace sandboxd

#endif  // BASE_HEAP_H_
