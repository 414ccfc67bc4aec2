// The settings of ThreadSanitizer.

#include "tools/sanitizers/reports.h"

// NOLINTBEGIN(readability-identifier-naming): the runtime looks for these names.

extern "C" const char* __tsan_default_options() { return REPORT_OPTIONS("thread"); }

// These libraries count references and hand over buffers with atomics that ThreadSanitizer cannot
// see, so their own calls of free and memcpy would look like races. No access in this project's
// code is suppressed, not even in a callback that they make.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         // gRPC's threads pass each other statuses, and build their texts.
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_cord_internal.so\n"
         "called_from_lib:libabsl_strings.so\n"
         "called_from_lib:libabsl_str_format_internal.so\n"
         // They also take turns on a connection without a lock. Its table of streams grows in this
         // library, and its farewell is a std::string, whose code the loader takes from ours.
         "called_from_lib:libabsl_raw_hash_set.so\n"
         "race:GracefulGoaway\n"
         // These build shared tables on first use, in whichever thread that is.
         "called_from_lib:libprotobuf.so\n"
         "called_from_lib:libcrypto.so\n"
         "called_from_lib:libssl.so\n";
}

// NOLINTEND(readability-identifier-naming)
