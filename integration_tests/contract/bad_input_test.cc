// Malformed requests get INVALID_ARGUMENT, a message that names the field, and change nothing.

#include <vector>

#include "absl/strings/str_cat.h"
#include "integration_tests/contract/contract.h"

namespace sandboxd::test {
namespace {

using testing::IsEmpty;

// Pairs of a request in text format and a word that its error must hold.
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string Long(size_t size) { return "'" + std::string(size, 'x') + "'"; }

template <typename Send>
void ExpectInvalid(const Cases& cases, const Send& send) {
  for (const auto& [request, named] : cases) {
    const absl::Status status = StatusOf(send(request));
    EXPECT_THAT(status, FailsWith("INVALID_ARGUMENT", named)) << request.substr(0, 100);
    EXPECT_LT(status.message().size(), kKiB);
  }
}

template <typename Rpc>
void ExpectInvalid(const TestSandbox& box, const Cases& cases) {
  ExpectInvalid(cases, [&](const std::string& request) { return box.Call<Rpc>(request); });
}

// `rest` makes the request valid but for its path.
template <typename Rpc>
void ExpectBadPathsRefused(const TestSandbox& box, const std::string& rest = "") {
  SCOPED_TRACE(Rpc::Request::descriptor()->name());
  ExpectInvalid<Rpc>(box, {{rest, "path"},
                           {rest + R"( path: 'file\000x')", "path"},
                           {rest + R"( raw_path: 'file\000x')", "path"},
                           {rest + " path: 'file' raw_path: 'file'", "path"},
                           {rest + " path: " + Long(4096), "path"},
                           {rest + R"( path: 'file' user: 'a\000b')", "user"}});
}

TEST_P(Contract, ABadCreateIsRefused) {
  std::string many_labels;
  for (int i = 0; i < 257; ++i) absl::StrAppend(&many_labels, "labels { key: 'k", i, "' } ");
  ExpectInvalid(
      {
          {"name: '../escape'", "name"},
          {"name: '-dash'", "name"},
          {"name: 'sb-mine'", "name"},
          {R"(name: 'a\000b')", "name"},
          {"name: " + Long(64), "name"},
          {"name: " + Long(kMiB), "name"},
          {"request_id: 'has space'", "request_id"},
          {"request_id: " + Long(65), "request_id"},
          {"labels { key: '' value: 'v' }", "label"},
          {"labels { key: 'a=b' value: 'v' }", "label"},
          {"labels { key: 'k' value: " + Long(4097) + " }", "label"},
          {many_labels, "label"},
          {"resources { cpus: -1 }", "cpus"},
          {"resources { cpus: 0.001 }", "cpus"},
          {"resources { cpus: nan }", "cpus"},
          {"resources { cpus: inf }", "cpus"},
          {"resources { memory_bytes: 1 }", "memory_bytes"},
          {"resources { memory_bytes: 18446744073709551615 }", "memory_bytes"},
          {"resources { max_processes: 4294967295 }", "max_processes"},
          {"resources { disk_bytes: 1 }", "disk_bytes"},
          {"resources { disk_bytes: 18446744073709551615 }", "disk_bytes"},
          {"network { mode: 99 }", "mode"},
          {"minimum_tier: 99", "minimum_tier"},
          {"minimum_tier: ISOLATION_TIER_UNKNOWN", "minimum_tier"},
          {"required_capabilities: 99", "required_capabilities"},
          {"required_capabilities: CAPABILITY_UNSPECIFIED", "required_capabilities"},
          {"lease { ttl {} }", "ttl"},
          {"lease { ttl { seconds: -5 } }", "ttl"},
          {"lease { ttl { seconds: 5 nanos: 2000000000 } }", "ttl"},
          {"lease { idle_timeout { seconds: 9223372036854775807 } }", "idle_timeout"},
          {R"(user: 'a\000b')", "user"},
          {R"(working_directory: 'a\000b')", "working_directory"},
          {"environment { key: 'A=B' value: 'v' }", "environment"},
          {R"(environment { key: 'A' value: 'a\000b' })", "environment"},
      },
      [&](const std::string& request) { return TryCreate(request); });
  EXPECT_THAT(ListSandboxes(client(), OwnLabel() + "include_ended: true"), IsEmpty());
}

TEST_P(Contract, AMalformedSandboxIdIsRefused) {
  for (const std::string& id : {std::string(), std::string("../.."), std::string("a b\n"),
                                box().id() + '\0', std::string(kMiB, 'x')}) {
    const TestSandbox malformed(client(), id);
    ExpectInvalid<rpc::GetSandbox>(malformed, {{"", "sandbox_id"}});
    ExpectInvalid<rpc::DeleteSandbox>(malformed, {{"", "sandbox_id"}});
    ExpectInvalid<rpc::Run>(malformed, {{"command { shell: 'true' }", "sandbox_id"}});
    ExpectInvalid<rpc::ReadFile>(malformed, {{"path: 'file'", "sandbox_id"}});
  }
  EXPECT_EQ(box().Get().state(), v1::SANDBOX_STATE_RUNNING);
}

TEST_P(Contract, ABadTokenCursorOrLeaseIsRefused) {
  const v1::Lease lease = box().Get().lease();
  EXPECT_THAT(client().Call<rpc::ListSandboxes>("page_token: '?!'"),
              FailsWith("INVALID_ARGUMENT", "page_token"));
  ExpectInvalid<rpc::ListExecs>(box(), {{"page_token: '?!'", "page_token"}});
  ExpectInvalid<rpc::ListDirectory>(box(), {{"path: '.' page_token: '?!'", "page_token"}});
  ExpectInvalid<rpc::WatchEvents>(box(), {{"cursor: '?!'", "cursor"}});
  ExpectInvalid<rpc::RenewSandbox>(box(), {{"lease { ttl { seconds: 31536000 } }", "ttl"}});
  EXPECT_EQ(box().Get().lease().idle_timeout().seconds(), lease.idle_timeout().seconds());
}

TEST_P(Contract, ABadCommandIsRefused) {
  UseFreshBox();
  std::string too_much = "argv: 'true'";
  for (int i = 0; i < 13; ++i) too_much += " argv: " + Long(120 * kKiB);
  Cases cases = {
      {"", "argv"},
      {"argv: 'true' shell: 'true'", "shell"},
      {"argv: ''", "argv"},
      {R"(argv: ['echo', 'a\000b'])", "argv"},
      {"argv: 'true' argv: " + Long(128 * kKiB), "argv"},
      {too_much, "MiB"},
      {R"(shell: 'true\000')", "shell"},
      {R"(shell: 'true' working_directory: 'a\000')", "working_directory"},
      {R"(shell: 'true' user: 'a\000')", "user"},
      {"shell: 'true' environment { key: '' value: 'v' }", "environment"},
      {"shell: 'true' timeout { seconds: -1 }", "timeout"},
      {"shell: 'true' timeout { seconds: 9223372036854775807 }", "timeout"},
      {"shell: 'true' terminal { rows: 65536 }", "terminal"},
      {"shell: 'true' stdin: " + Long((2 * kMiB) + 1), "stdin"},
  };
  for (auto& [request, named] : cases) request = absl::StrCat("command { ", request, " }");
  cases.emplace_back("command { shell: 'true' } request_id: 'a/b'", "request_id");
  ExpectInvalid<rpc::Run>(box(), cases);
  ExpectInvalid<rpc::Start>(box(), cases);
  ExpectInvalid<rpc::Run>(
      box(), {{"command { shell: 'true' } max_output_bytes: 67108865", "max_output_bytes"}});
  EXPECT_THAT(Must(box().Call<rpc::ListExecs>()).execs(), IsEmpty());
}

TEST_P(ExecContract, ABadCallLeavesACommandAlone) {
  const std::string id = box().Spawn("cat", "terminal {}");
  const std::string exec = "exec_id: '" + id + "' ";
  ExpectInvalid<rpc::Signal>(box(), {{exec, "signal"},
                                     {exec + "signal: -9", "signal"},
                                     {exec + "signal: 65", "signal"},
                                     {"signal: 9", "exec_id"},
                                     {"signal: 9 exec_id: '../1'", "exec_id"}});
  ExpectInvalid<rpc::Resize>(box(), {{exec + "size { columns: 65536 }", "size"}});
  ExpectInvalid<rpc::Wait>(box(), {{exec + "timeout { seconds: -1 }", "timeout"}});
  ExpectInvalid<rpc::WriteStdin>(box(), {{exec + "data: " + Long((2 * kMiB) + 1), "data"}});
  EXPECT_FALSE(box().Peek(id).has_result());
  EXPECT_EQ(box().Peek(id).stdin_bytes(), 0);
}

TEST_P(Contract, ABadFileCallIsRefused) {
  EXPECT_OK(box().Write("file", "old"));
  ExpectBadPathsRefused<rpc::ReadFile>(box());
  ExpectBadPathsRefused<rpc::WriteFile>(box(), "finish: true");
  ExpectBadPathsRefused<rpc::Stat>(box());
  ExpectBadPathsRefused<rpc::ListDirectory>(box());
  ExpectBadPathsRefused<rpc::MakeDirectory>(box());
  ExpectBadPathsRefused<rpc::Move>(box(), "destination: 'other'");
  ExpectBadPathsRefused<rpc::Remove>(box(), "recursive: true");
  ExpectBadPathsRefused<rpc::Chmod>(box(), "mode: 0");
  ExpectBadPathsRefused<rpc::ReadTree>(box());
  ExpectBadPathsRefused<rpc::WriteTree>(box(), "finish: true");
  ExpectBadPathsRefused<rpc::WatchFiles>(box());

  ExpectInvalid<rpc::Move>(box(), {{"path: 'file'", "destination"},
                                   {R"(path: 'file' destination: 'a\000')", "destination"}});
  ExpectInvalid<rpc::Chmod>(box(),
                            {{"path: 'file'", "mode"}, {"path: 'file' mode: 010000", "mode"}});
  ExpectInvalid<rpc::MakeDirectory>(box(), {{"path: 'dir' mode: 010000", "mode"}});
  ExpectInvalid<rpc::WriteFile>(
      box(), {{"path: 'file' finish: true mode: 010000", "mode"},
              {"path: 'file' finish: true data: " + Long((2 * kMiB) + 1), "data"}});
  std::string many_patterns = "path: '.'";
  for (int i = 0; i < 1025; ++i) many_patterns += " exclude: 'x'";
  ExpectInvalid<rpc::ReadTree>(box(), {{many_patterns, "exclude"},
                                       {"path: '.' exclude: '.git/'", "exclude"},
                                       {"path: '.' exclude: './.env'", "exclude"}});

  Stream<rpc::WriteFile> redirected = box().Open<rpc::WriteFile>("path: 'file' data: 'new'");
  redirected.Write(Proto<v1::WriteFileRequest>("path: 'other' finish: true").message);
  EXPECT_THAT(redirected.Result(), FailsWith("INVALID_ARGUMENT", "first"));

  EXPECT_EQ(Must(box().Read("file")), "old");
  EXPECT_EQ(Must(box().Stat("file")).mode(), 0644);
  EXPECT_TRUE(WaitUntil([&] { return box().List(".").size() == 1; }));
}

TEST_P(Contract, AnOversizedMessageIsRefusedAndTheConnectionLives) {
  v1::WriteFileRequest request = Proto<v1::WriteFileRequest>("path: 'file' finish: true").message;
  request.set_data(std::string(32 * kMiB, 'x'));
  EXPECT_THAT(
      box().Call<rpc::WriteFile>(request).status().code(),
      testing::AnyOf(absl::StatusCode::kResourceExhausted, absl::StatusCode::kInvalidArgument));
  EXPECT_THAT(box().List("."), IsEmpty());
}

}  // namespace
}  // namespace sandboxd::test
