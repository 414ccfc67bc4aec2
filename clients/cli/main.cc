#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>

#include "absl/log/globals.h"
#include "base/heap.h"
#include "clients/cli/command_line.h"
#include "clients/cli/commands.h"
#include "clients/cli/complete.h"
#include "clients/cli/io.h"

namespace {

// A socket must not take the number of a closed standard descriptor, or output would go into it.
// The stand-in reads as empty and refuses writes.
void FillStandardDescriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
      _exit(sandboxd::cli::kOwnFailure);
  }
}

int Run(int argc, char** argv) {
  if (argc > 1 && argv[1] == sandboxd::cli::kCompleteCommand) {
    const std::string lines = sandboxd::cli::Complete({argv + 2, argv + argc});
    return sandboxd::cli::Print(lines).ok() ? 0 : sandboxd::cli::kOwnFailure;
  }
  const auto arguments = sandboxd::cli::ParseCommandLine({argv + 1, argv + argc});
  if (arguments.ok()) return sandboxd::cli::Perform(*arguments);
  sandboxd::cli::Warn(arguments.status().message());
  return sandboxd::cli::kOwnFailure;
}

}  // namespace

int main(int argc, char** argv) {
  FillStandardDescriptors();
  sandboxd::KeepStreamBuffersInHeap();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // gRPC would log into the output.
  // Its threads are still there, so OpenSSL must not be torn down under them.
  std::quick_exit(Run(argc, argv));
}
