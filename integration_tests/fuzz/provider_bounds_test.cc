// A provider's replies at each bound and just past it, which are too large to be a fuzzer's seeds.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/e2b/envd.h"
#include "backends/guest/protocol/link_marks.h"
#include "backends/hosted/inventory.h"
#include "backends/hosted/link_mark.h"
#include "backends/hosted/pipes.h"
#include "backends/runloop/policies.h"
#include "base/async/worker_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "integration_tests/fuzz/scripted_server.h"
#include "integration_tests/fuzz/tape.h"

namespace sandboxd::fuzz {
namespace {

using ::testing::HasSubstr;

constexpr size_t kMebibyte = size_t{1} << 20U;

// `attempt` gets a size or a count, and returns how that went.
void ExpectBound(size_t bound, absl::Status (*attempt)(size_t), std::string_view refusal) {
  EXPECT_EQ(attempt(bound), absl::OkStatus());
  EXPECT_THAT(attempt(bound + 1).message(), HasSubstr(refusal));
}

TEST(ProviderBounds, OfAServerEvent) {
  const auto read = [](size_t bytes) {
    std::string event;
    for (size_t line = 0; bytes > 0; bytes -= line) {
      line = std::min(bytes, kMebibyte);
      absl::StrAppend(&event, "data: ", std::string(line - 1, 'x'), "\n");
    }
    const ScriptedServer server({ScriptedServer::Streaming(event + "\n")}, SIZE_MAX);
    const hosted::Api api = ScriptedServer::Api();
    const auto stream = RunLoopUntilDone(api.Open({.target = "/"}, hosted::Repeat::kNever)).value();
    return RunLoopUntilDone(hosted::ReadServerEvent(*stream)).status();
  };
  ExpectBound(32 * kMebibyte, read, "too large");
}

TEST(ProviderBounds, OfAnEnvelope) {
  const auto read = [](size_t bytes) {
    std::string json = R"({"event":{"start":{"pid":7}}})";
    json.resize(bytes, ' ');
    const ScriptedServer server({ScriptedServer::Streaming(BigEndian(0) + Counted(json, 4))},
                                SIZE_MAX);
    const auto pipe = RunLoopUntilDone(e2b::RunScript(ScriptedServer::Api(), "script")).value();
    return RunLoopUntilDone(pipe->Read()).status();
  };
  ExpectBound(4 * kMebibyte, read, "too large");
}

class MarkingPipe : public hosted::Pipe {
 public:
  Task<absl::StatusOr<std::optional<std::string>>> Read() override {
    co_return absl::StrCat(kLinkMark, "word;");
  }
  Task<absl::Status> Write(std::string /*bytes*/) override { co_return absl::OkStatus(); }
};

TEST(ProviderBounds, OfWhatAShellSaysFirst) {
  const auto skip = [](size_t bytes) {
    MarkingPipe pipe;
    std::string said(bytes, 'x');
    return RunLoopUntilDone(hosted::AwaitMark(ScriptedServer::Api().config(), pipe, said)).status();
  };
  ExpectBound(size_t{64} << 10U, skip, "the guest did not start");
}

class ProviderOfEmptyPages : public hosted::Provider {
 public:
  explicit ProviderOfEmptyPages(size_t pages) : pages_(pages) {}

  Task<absl::StatusOr<hosted::Page>> List(std::string /*owner*/, std::string /*cursor*/) override {
    co_return hosted::Page{.next = --pages_ > 0 ? absl::StrCat(pages_) : ""};
  }
  Task<absl::StatusOr<std::unique_ptr<hosted::Machine>>> Create(hosted::Order /*order*/) override {
    co_return absl::UnimplementedError("it only lists");
  }
  std::unique_ptr<hosted::Machine> Attach(std::string /*native_id*/) override { return nullptr; }
  Task<absl::Status> Delete(std::string /*native_id*/) override {
    co_return absl::UnimplementedError("it only lists");
  }

 private:
  size_t pages_;
};

TEST(ProviderBounds, OfTheListOfSandboxes) {
  const auto list = [](size_t pages) {
    hosted::Config config;
    config.traits.can_list = true;
    ProviderOfEmptyPages provider(pages);
    WorkerPool worker(1);
    hosted::Inventory inventory({}, config, provider, worker);
    return RunLoopUntilDone(inventory.List()).status();
  };
  ExpectBound(2000, list, "does not end");
}

TEST(ProviderBounds, OfTheListOfPolicies) {
  const auto list = [](size_t pages) {
    std::vector<std::string> replies(
        pages - 1, ScriptedServer::Streaming(R"({"network_policies":[],"has_more":true})"));
    replies.push_back(ScriptedServer::Streaming(R"({"network_policies":[]})"));
    const ScriptedServer server(std::move(replies), SIZE_MAX);
    const runloop::Policies policies(ScriptedServer::Api());
    return RunLoopUntilDone(policies.Names("owner")).status();
  };
  ExpectBound(100, list, "does not end");
}

}  // namespace
}  // namespace sandboxd::fuzz
