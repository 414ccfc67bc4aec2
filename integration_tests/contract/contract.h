// The fixture of the contract suite: what every backend must do, checked through the API alone.

#ifndef INTEGRATION_TESTS_CONTRACT_CONTRACT_H_
#define INTEGRATION_TESTS_CONTRACT_CONTRACT_H_

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "integration_tests/contract/target.h"
#include "integration_tests/harness/client.h"
#include "integration_tests/harness/environment.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/test_daemon.h"
#include "integration_tests/harness/test_sandbox.h"

namespace sandboxd::test {

// Cases share their target's daemon, so each looks only at the sandboxes that it made.
class Contract : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  const Client& client() const { return *client_; }
  // Another connection to the same daemon, with these channel arguments.
  absl::StatusOr<Client> Connect(const std::map<std::string, int>& arguments) const;

  const v1::Backend& backend() const { return backend_; }
  bool Has(v1::Capability capability) const { return Declares(backend_, capability); }
  // The same, for a case that checks both answers. The test's report then says that it does.
  bool Checks(v1::Capability capability) const;

  // Local backends are quick, so they get the heavier loads. They also keep promises of their own
  // that the API does not make. What it does promise depends only on capabilities.
  static bool local() { return GetParam().kind == TargetKind::kLocal; }
  // A live daemon's config is unknown.
  static bool live() { return GetParam().kind == TargetKind::kLive; }

  // A text that no other case uses, fit for names and request ids.
  const std::string& unique() const { return unique_; }

  // The label that all that this case makes has, as a `labels` field in text format.
  std::string OwnLabel() const;
  // The same with the run's label, for making a snapshot or a volume.
  std::string OwnLabels() const;

  // These add the backend and those labels to the request. They ask for an open network where a
  // backend would otherwise refuse to make any sandbox.
  absl::StatusOr<v1::Sandbox> TryCreate(Proto<v1::CreateSandboxRequest> request = {}) const;
  TestSandbox Create(Proto<v1::CreateSandboxRequest> request = {}) const;
  TestSandbox ForkOf(const TestSandbox& parent) const;

  // Makes the volume whose name is `unique`, and gives a `mounts` field that shows it at `path`. A
  // relative one starts at the workspace.
  absl::Status CreateOwnVolume(const std::string& more = "") const;
  std::string OwnVolumeAt(const std::string& path, const std::string& more = "");

  // A sandbox with all defaults, no process and an empty working directory. Unless the backend is
  // local, earlier cases may have used it, and it lacks OwnLabel.
  const TestSandbox& box();
  // Has `box` return a new sandbox, for a case that looks at its history or at more than that
  // folder.
  void UseFreshBox() { box_.emplace(Create()); }

  // Moves the rest of the case to a new daemon. Call it after REQUIRE_OWN_DAEMON.
  absl::Status UseOwnDaemon(DaemonOptions options = {});
  // Kills that daemon and starts it again.
  absl::Status RestartOwnDaemon();

  // A program on the PATH of the backend's sandboxes.
  Missing NeedInside(const std::string& program);

  // Checks that both asking for an undeclared capability and trying to use it are refused.
  void ExpectRefused(v1::Capability capability);

 private:
  void ReturnSharedBox();

  std::unique_ptr<TestDaemon> own_daemon_;
  std::optional<Client> client_;
  v1::Backend backend_;
  std::string unique_;
  std::optional<TestSandbox> box_;
  std::optional<TestSandbox> borrowed_;
  size_t log_start_ = 0;
};

// Deletes what cases share, and stops their daemons. It follows the last case by itself.
void ReleaseTargets();

// Begins the message of a case that is skipped for a capability. Other skips mean "not checked".
inline constexpr const char* kUndeclared = "The backend does not declare ";

// The test's report then also says that the case checks this capability.
#define REQUIRE_CAPABILITY(name)                              \
  do {                                                        \
    if (!Checks(::sandboxd::v1::CAPABILITY_##name)) {         \
      ExpectRefused(::sandboxd::v1::CAPABILITY_##name);       \
      GTEST_SKIP() << ::sandboxd::test::kUndeclared << #name; \
    }                                                         \
  } while (false)

#define REQUIRE_OWN_DAEMON()                                                      \
  do {                                                                            \
    if (live()) GTEST_SKIP() << "This test needs a daemon that the suite starts"; \
  } while (false)

// Cases that run commands.
class ExecContract : public Contract {
 protected:
  void SetUp() override;
};

// Cases that move much data. They run in only one mode of `linux`.
class BigContract : public Contract {};

// Bytes that look random and depend only on `size` and `seed`.
std::string Noise(size_t size, unsigned seed = 1);

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_CONTRACT_CONTRACT_H_
