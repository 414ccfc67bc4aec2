#ifndef TOOLS_SANITIZERS_REPORTS_H_
#define TOOLS_SANITIZERS_REPORTS_H_

// The options that send each report to the folder that `tools/dev test --sanitize` reads. They are
// compiled in, since tests start daemons with no variables and as other users. The daemon resets
// the handlers of all signals, which handle_segv=2 and its kin refuse.
#define REPORT_OPTIONS(kind)        \
  "log_path=/tmp/sandboxd-" kind    \
  "-reports/report:log_exe_name=1:" \
  "handle_segv=2:handle_sigbus=2:handle_sigfpe=2:handle_sigill=2:handle_abort=2"

#endif  // TOOLS_SANITIZERS_REPORTS_H_
