#include "integration_tests/contract/contract.h"

#include <cstring>
#include <iostream>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "integration_tests/contract/leftovers.h"
#include "integration_tests/harness/port_rpcs.h"
#include "integration_tests/harness/storage_rpcs.h"
#include "integration_tests/workspaces/test_image.h"

namespace sandboxd::test {
namespace {

constexpr const char* kCaseLabel = "contract";

// What the cases on one target share.
struct Shared {
  std::string Log() const { return daemon == nullptr ? "" : daemon->log(); }

  std::unique_ptr<TestDaemon> daemon;
  std::optional<absl::StatusOr<Client>> client;  // A failure is kept too, as a start may be slow.
  std::optional<TestSandbox> spare;
  std::map<std::string, bool> programs;
};

class Targets : public testing::Environment {
 public:
  Shared& operator[](const Target& target) { return shared_[target.name]; }

  void TearDown() override {
    for (const auto& [name, shared] : shared_) {
      if (shared.spare) shared.spare->Delete();
    }
    shared_.clear();
  }

 private:
  std::map<std::string, Shared> shared_;
};

auto& kTargets = *static_cast<Targets*>(testing::AddGlobalTestEnvironment(new Targets));

absl::StatusOr<Client> Reach(const Target& target, Shared& shared) {
  if (target.kind == TargetKind::kLive) return ConnectToLiveDaemon();
  ASSIGN_OR_RETURN(shared.daemon, StartDaemonFor(target));
  return shared.daemon->client();
}

}  // namespace

void ReleaseTargets() { kTargets.TearDown(); }

void Contract::SetUp() {
  std::random_device random;
  unique_ = absl::StrCat("case-", random(), "-", random());
  Shared& shared = kTargets[GetParam()];
  if (!shared.client) shared.client = Reach(GetParam(), shared);
  ASSERT_OK(*shared.client);
  client_.emplace(**shared.client);
  log_start_ = shared.Log().size();
  backend_ = DescribeBackend(client(), GetParam().backend);
  ASSERT_TRUE(backend_.available()) << testing::PrintToString(backend_);
}

void Contract::TearDown() {
  if (!client_) return;
  ReturnSharedBox();
  EXPECT_OK(DeleteLabelled(client(), OwnLabel()));
  if (HasFailure() && !live() && own_daemon_ == nullptr) {
    std::cerr << "The daemon's log:\n" << kTargets[GetParam()].Log().substr(log_start_, 4 * kKiB);
  }
}

absl::StatusOr<Client> Contract::Connect(const std::map<std::string, int>& arguments) const {
  if (live()) return ConnectToLiveDaemon(arguments);
  return Client(client().address(), arguments);
}

bool Contract::Checks(v1::Capability capability) const {
  const std::string name = v1::Capability_Name(capability);
  RecordProperty(absl::StrCat("checks_", absl::StripPrefix(name, "CAPABILITY_")), 1);
  return Has(capability);
}

std::string Contract::OwnLabel() const { return LabelField(kCaseLabel, unique_); }

std::string Contract::OwnLabels() const { return OwnLabel() + LabelField(kRunLabel, RunId()); }

absl::StatusOr<v1::Sandbox> Contract::TryCreate(Proto<v1::CreateSandboxRequest> request) const {
  v1::CreateSandboxRequest& fields = request.message;
  if (fields.backend().empty()) fields.set_backend(backend_.name());
  fields.mutable_labels()->try_emplace(kCaseLabel, unique_);
  fields.mutable_labels()->try_emplace(kRunLabel, RunId());
  if (!fields.has_network() && !Has(v1::CAPABILITY_NETWORK_ISOLATION) &&
      backend_.tier() != v1::ISOLATION_TIER_NONE) {
    fields.mutable_network()->set_mode(v1::NETWORK_MODE_UNRESTRICTED);
  }
  ASSIGN_OR_RETURN(const v1::CreateSandboxResponse response,
                   client().Call<rpc::CreateSandbox>(request));
  return response.sandbox();
}

TestSandbox Contract::Create(Proto<v1::CreateSandboxRequest> request) const {
  return {client(), Must(TryCreate(std::move(request))).id()};
}

TestSandbox Contract::ForkOf(const TestSandbox& parent) const {
  return Create("snapshot: '" +
                Must(parent.Call<rpc::CreateSnapshot>(OwnLabels())).snapshot().id() + "'");
}

absl::Status Contract::CreateOwnVolume(const std::string& more) const {
  const std::string request =
      absl::StrCat("name: '", unique_, "' backend: '", backend_.name(), "' ", OwnLabels(), more);
  return client().Call<rpc::CreateVolume>(request).status();
}

std::string Contract::OwnVolumeAt(const std::string& path, const std::string& more) {
  const std::string start = path.starts_with('/') ? "" : box().Get().working_directory() + "/";
  return absl::StrCat("mounts { volume: '", unique_, "' path: '", start, path, "' ", more, " } ");
}

const TestSandbox& Contract::box() {
  if (box_) return *box_;
  if (local() || own_daemon_ != nullptr) return box_.emplace(Create());
  borrowed_ = std::exchange(kTargets[GetParam()].spare, std::nullopt);
  if (borrowed_ && !borrowed_->Stat(".").ok()) std::exchange(borrowed_, std::nullopt)->Delete();
  if (!borrowed_) borrowed_ = Create(LabelField(kCaseLabel, "shared"));
  return box_.emplace(*borrowed_);
}

void Contract::ReturnSharedBox() {
  if (!borrowed_ || borrowed_->id().empty()) return;
  if (!HasFailure() && ResetForNextCase(*borrowed_)) {
    kTargets[GetParam()].spare = borrowed_;
  } else {
    borrowed_->Delete();
  }
}

absl::Status Contract::UseOwnDaemon(DaemonOptions options) {
  RETURN_IF_ERROR(DeleteLabelled(client(), OwnLabel()));
  box_.reset();
  ASSIGN_OR_RETURN(own_daemon_, StartDaemonFor(GetParam(), std::move(options)));
  client_.emplace(own_daemon_->client());
  return absl::OkStatus();
}

absl::Status Contract::RestartOwnDaemon() {
  own_daemon_->Kill();
  RETURN_IF_ERROR(own_daemon_->Start());
  client_.emplace(own_daemon_->client());
  if (box_) box_ = box_->Via(client());
  return AwaitBackend(client(), GetParam());
}

Missing Contract::NeedInside(const std::string& program) {
  if (local()) return NeedProgram(program);
  std::map<std::string, bool>& programs = kTargets[GetParam()].programs;
  if (!programs.contains(program)) {
    const std::string answer = box().Output("command -v " + program + " || echo missing");
    if (answer.empty()) return std::nullopt;  // The case has failed.
    programs[program] = answer != "missing\n";
  }
  if (programs[program]) return std::nullopt;
  return program + " in the sandbox";
}

void Contract::ExpectRefused(v1::Capability capability) {
  const StatusMatcher refused = FailsWith("CAPABILITY_MISSING");
  EXPECT_THAT(TryCreate("required_capabilities: " + v1::Capability_Name(capability)), refused);
  const std::map<v1::Capability, std::string> options = {
      {v1::CAPABILITY_CPU_LIMIT, "resources { cpus: 1 }"},
      {v1::CAPABILITY_MEMORY_LIMIT, "resources { memory_bytes: 134217728 }"},
      {v1::CAPABILITY_PROCESS_LIMIT, "resources { max_processes: 64 }"},
      {v1::CAPABILITY_DISK_LIMIT, "resources { disk_bytes: 67108864 }"},
      {v1::CAPABILITY_MULTIPLE_USERS, "user: '4321'"},
      {v1::CAPABILITY_NETWORK_ISOLATION, "network { mode: NETWORK_MODE_NONE }"},
      {v1::CAPABILITY_PAUSE, "lease { pause_when_idle { seconds: 60 } }"},
      {v1::CAPABILITY_VOLUMES, "mounts { volume: 'v' path: '/v' }"},
      {v1::CAPABILITY_READ_ONLY_VOLUMES, "mounts { volume: 'v' path: '/v' read_only: true }"},
      {v1::CAPABILITY_PAUSE_WITH_VOLUMES,
       "mounts { volume: 'v' path: '/v' } lease { pause_when_idle { seconds: 60 } }"},
      {v1::CAPABILITY_PAUSE_WITH_GPUS,
       "resources { gpus: 1 } lease { pause_when_idle { seconds: 60 } }"},
      {v1::CAPABILITY_EGRESS, "network { mode: NETWORK_MODE_ALLOWLIST }"},
      {v1::CAPABILITY_IMAGES, "image: 'sandboxd.invalid/none'"},
      {v1::CAPABILITY_GPUS, "resources { gpus: 1 }"},
  };
  if (options.contains(capability)) {
    EXPECT_THAT(TryCreate(options.at(capability)), refused);
  }
  if (capability == v1::CAPABILITY_PAUSE) {
    EXPECT_THAT(box().Call<rpc::PauseSandbox>(), refused);
  }
  if (capability == v1::CAPABILITY_SNAPSHOTS) {
    EXPECT_THAT(box().Call<rpc::CreateSnapshot>(OwnLabels()), refused);
  }
  if (capability == v1::CAPABILITY_VOLUMES) {
    EXPECT_THAT(CreateOwnVolume(), refused);
  }
  if (capability == v1::CAPABILITY_IMAGE_IMPORT) {
    EXPECT_THAT(Import(client(), "no archive", "", backend_.name()), refused);
  }
  if (capability == v1::CAPABILITY_DISK_USAGE) {
    EXPECT_OK(box().Write("measured", Noise(64 * kKiB)));
    EXPECT_EQ(box().Usage().disk_bytes(), 0);
  }
  if (capability == v1::CAPABILITY_PORTS) {
    EXPECT_THAT(box().Call<rpc::WaitForPort>("port: 8080 timeout { seconds: 1 }"), refused);
  }
  if (capability == v1::CAPABILITY_REAL_PROCESSES) {
    EXPECT_THAT(box().Call<rpc::Run>("command { shell: 'true' }"), refused);
    EXPECT_THAT(box().Start("true").Finish(), refused);
  }
  if (capability == v1::CAPABILITY_MULTIPLE_USERS) {
    EXPECT_THAT(box().Call<rpc::Run>("command { shell: 'true' user: '4321' }"), refused);
    EXPECT_THAT(box().Write("file", "", "user: '4321'"), refused);
  }
}

void ExecContract::SetUp() {
  ASSERT_NO_FATAL_FAILURE(Contract::SetUp());
  REQUIRE_CAPABILITY(REAL_PROCESSES);
}

std::string Noise(size_t size, unsigned seed) {
  std::mt19937_64 random(seed);
  std::string bytes(size + sizeof(uint64_t), '\0');
  for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[i], &word, sizeof(word));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace sandboxd::test
