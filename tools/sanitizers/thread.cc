// The settings of ThreadSanitizer.

#include "tools/sanitizers/reports.h"

extern "C" const char* __tsan_default_options() { return REPORT_OPTIONS("thread"); }

// These libraries count references and hand over buffers with atomics that ThreadSanitizer cannot
// see, so their own calls of free and memcpy would look like races. No access in this project's
// code is suppressed, not even in a callback that they make.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgpr.so\n";
}
