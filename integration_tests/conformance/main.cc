// The program behind `sandboxctl conformance`, which has checked the daemon and the backend, and
// has put the address and the credentials in the environment.

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/log/globals.h"
#include "absl/strings/str_cat.h"
#include "base/default_paths.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "integration_tests/conformance/report.h"
#include "integration_tests/conformance/workers.h"
#include "integration_tests/contract/leftovers.h"
#include "integration_tests/contract/target.h"

namespace sandboxd::test {
namespace {

constexpr int kOwnFailure = 125;

absl::StatusOr<std::string> DaemonAddress() {
  if (std::string named = Variable("SANDBOXD_ADDRESS"); !named.empty()) return named;
  ASSIGN_OR_RETURN(const std::filesystem::path socket, DefaultSocketPath());
  return "unix:" + socket.string();
}

// Has only its name if the daemon has gone.
v1::Backend Describe(const Client& client, const std::string& name) {
  const auto listed = client.Call<rpc::ListBackends>().value_or(v1::ListBackendsResponse());
  for (const v1::Backend& backend : listed.backends()) {
    if (backend.name() == name) return backend;
  }
  v1::Backend unknown;
  unknown.set_name(name);
  return unknown;
}

absl::StatusOr<int> CheckConformance(const std::string& backend, const std::string& filter,
                                     bool json) {
  ASSIGN_OR_RETURN(const std::string address, DaemonAddress());
  setenv("SANDBOXD_TEST_ADDRESS", address.c_str(), 1);
  setenv("SANDBOXD_TEST_BACKEND", backend.c_str(), 1);
  const std::string label = LabelField(kRunLabel, RunId());
  ASSIGN_OR_RETURN(SuiteRun run, RunSuite(filter));

  ASSIGN_OR_RETURN(const Client client, ConnectToLiveDaemon());
  if (const absl::Status deleted = DeleteLabelled(client, label); !deleted.ok()) {
    run.cases.push_back({.name = "Suite.LeavesNothingBehind",
                         .detail = absl::StrCat("what has the label ", kRunLabel, "=", RunId(),
                                                " may be left: ", deleted.message())});
  }
  std::cout << (json ? ReportAsJson(Describe(client, backend), run.cases)
                     : ReportAsTable(run.cases))
            << std::flush;
  if (run.signal != 0) return 128 + run.signal;
  if (!std::cout) return absl::DataLossError("cannot write the report");
  if (CountOf(Verdict::kFailed, run.cases) > 0) return 1;
  if (CountOf(Verdict::kPassed, run.cases) > 0) return 0;
  std::cerr << "sandboxctl: no case ran: " << (run.cases.empty() ? "none matches" : "none applies")
            << '\n';
  return 1;
}

}  // namespace
}  // namespace sandboxd::test

int main(int argc, char** argv) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // gRPC would log into the output.
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3 || (words[2] != "table" && words[2] != "json")) {
    std::cerr << "Run this as `sandboxctl conformance --backend NAME`.\n";
    return sandboxd::test::kOwnFailure;
  }
  const absl::StatusOr<int> code =
      sandboxd::test::CheckConformance(words[0], words[1], words[2] == "json");
  if (!code.ok())
    std::cerr << "sandboxctl: " << sandboxd::Printable(code.status().message()) << '\n';
  // gRPC's threads are still there, so OpenSSL must not be torn down under them.
  std::quick_exit(code.value_or(sandboxd::test::kOwnFailure));
}
