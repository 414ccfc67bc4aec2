// Engines that the tests cannot start. integration_tests/engines/docker has the real one.

#include "backends/docker/survey.h"

#include <string>

#include "backends/docker/stored.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd::docker {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

BackendOffer OfferOf(const std::string& changes, const std::string& arch = "amd64") {
  Json info = Json::parse(R"({
    "DefaultRuntime": "runc", "Runtimes": {"runc": {"path": "runc"}}, "CgroupVersion": "2",
    "MemoryLimit": true, "SwapLimit": true, "CpuCfsQuota": true, "PidsLimit": true,
    "SecurityOptions": ["name=seccomp,profile=builtin"]})");
  info.merge_patch(Json::parse(changes));
  return Survey::Of({{"Os", "linux"}, {"Arch", arch}}, info, {}).offer;
}

auto HasFailed(const std::string& detail) {
  return Contains(testing::AllOf(Field(&BackendCheck::status, CheckStatus::kFailed),
                                 Field(&BackendCheck::detail, HasSubstr(detail))));
}

TEST(DockerSurvey, KnowsAShimByItsType) {
  EXPECT_EQ(OfferOf(R"({"Runtimes": {"runc": {"runtimeType": "io.containerd.kata.v2"}}})").tier,
            IsolationTier::kMicroVm);
  EXPECT_EQ(OfferOf(R"({"DefaultRuntime": "io.containerd.runsc.v1"})").tier,
            IsolationTier::kGvisor);
  EXPECT_EQ(OfferOf(R"({"DefaultRuntime": "io.containerd.wasm.v1"})").tier,
            IsolationTier::kUnknown);
}

TEST(DockerSurvey, WithholdsTheLimitsThatTheEngineLacks) {
  EXPECT_THAT(OfferOf("{}").capabilities, Contains(Capability::kProcessLimit));
  EXPECT_THAT(OfferOf(R"({"PidsLimit": false})").capabilities,
              Not(Contains(Capability::kProcessLimit)));
  const BackendOffer rootless =
      OfferOf(R"({"CgroupVersion": "1", "SecurityOptions": ["name=seccomp", "name=rootless"]})");
  for (const Capability capability :
       {Capability::kMemoryLimit, Capability::kCpuLimit, Capability::kPause, Capability::kSnapshots,
        Capability::kLiveSnapshots, Capability::kFullSnapshots, Capability::kPauseWithVolumes}) {
    EXPECT_THAT(OfferOf("{}").capabilities, Contains(capability));
    EXPECT_THAT(rootless.capabilities, Not(Contains(capability)));
  }
}

TEST(DockerSurvey, WithholdsWhatNeedsTheEngineToSeeTheFiles) {
  for (const Capability capability : {Capability::kDiskUsage, Capability::kSnapshots}) {
    EXPECT_THAT(OfferOf("{}").capabilities, Contains(capability));
    EXPECT_THAT(OfferOf(R"({"DefaultRuntime": "io.containerd.runsc.v1"})").capabilities,
                Not(Contains(capability)));
  }
}

TEST(DockerSurvey, WithholdsGpusOnPodman) {
  Options options;
  options.gpus = 1;
  const auto capabilities_of = [&](const std::string& engine) {
    Json version;
    version["Components"][0]["Name"] = engine;
    return Survey::Of(version, Json::object(), options).offer.capabilities;
  };
  EXPECT_THAT(capabilities_of("Engine"), Contains(Capability::kGpus));
  EXPECT_THAT(capabilities_of("Podman Engine"), Not(Contains(Capability::kGpus)));
}

TEST(DockerSurvey, RefusesAnEngineThatCannotConfineOrRunTheGuest) {
  EXPECT_THAT(OfferOf("{}").checks, Not(HasFailed("")));
  EXPECT_THAT(OfferOf(R"({"SecurityOptions": ["name=seccomp,profile=unconfined"]})").checks,
              HasFailed("filters no system calls"));
  EXPECT_THAT(OfferOf("{}", "arm64").checks, HasFailed("linux/arm64"));
}

// State folders hold this text, so every later version must read it.
TEST(DockerStored, ReadsTheFirstFormatAndWritesItBack) {
  const std::string handle = R"({
    "version": 1, "id": "0123abcd", "name": "sha256:aa", "bytes": 5000000000,
    "config_digest": "sha256:bb", "user": "node", "working_directory": "/app",
    "environment": {"A": "b"}})";
  Holds holds;
  const absl::StatusOr<Stored> stored = Stored::FromHandle(handle, holds);
  ASSERT_THAT(stored, IsOk());
  EXPECT_TRUE(holds.Has("0123abcd"));
  EXPECT_EQ(stored->name, "sha256:aa");
  EXPECT_EQ(stored->size_bytes(), 5'000'000'000);
  EXPECT_EQ(stored->config_digest, "sha256:bb");
  EXPECT_EQ(stored->defaults.user, "node");
  EXPECT_EQ(stored->defaults.working_directory, "/app");
  EXPECT_EQ(stored->defaults.environment, (Environment{{"A", "b"}}));
  EXPECT_EQ(Json::parse(stored->Handle()), Json::parse(handle));
  EXPECT_THAT(Stored::FromHandle(R"({"version": 1000, "name": "a"})", holds),
              FailsWith(Reason::kBackendFailed, "newer sandboxd"));
}

}  // namespace
}  // namespace sandboxd::docker
