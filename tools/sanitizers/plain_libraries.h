// Comes first in every instrumented file. Abseil, Protocol Buffers and gRPC are shared libraries
// that were built with no sanitizer. If their headers saw one, they would give tables, messages and
// locks another layout than those libraries use, and poison memory that the libraries never
// unpoison.

#ifndef TOOLS_SANITIZERS_PLAIN_LIBRARIES_H_
#define TOOLS_SANITIZERS_PLAIN_LIBRARIES_H_

#ifdef __cplusplus
#include "absl/base/config.h"
#endif

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_LEAK_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
#define GRPC_ASAN_SUPPRESSED
#define GRPC_TSAN_SUPPRESSED

#endif  // TOOLS_SANITIZERS_PLAIN_LIBRARIES_H_
