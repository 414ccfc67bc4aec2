// The settings of AddressSanitizer, LeakSanitizer and UndefinedBehaviorSanitizer.

#include <sanitizer/lsan_interface.h>

#include <cstdlib>

#include "tools/sanitizers/reports.h"

// NOLINTBEGIN(readability-identifier-naming): the runtime looks for these names.

// A small quarantine, since some tests bound the daemon's memory.
extern "C" const char* __asan_default_options() {
  return REPORT_OPTIONS("address") ":quarantine_size_mb=8";
}

extern "C" const char* __ubsan_default_options() {
  return REPORT_OPTIONS("address") ":print_stacktrace=1";
}

// NOLINTEND(readability-identifier-naming)

namespace {

// The programs end by quick_exit, which would skip the search for leaks.
[[gnu::constructor]] void FindLeaksAtQuickExit() { std::at_quick_exit(__lsan_do_leak_check); }

}  // namespace
