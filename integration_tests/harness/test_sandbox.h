#ifndef INTEGRATION_TESTS_HARNESS_TEST_SANDBOX_H_
#define INTEGRATION_TESTS_HARNESS_TEST_SANDBOX_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "integration_tests/harness/client.h"

namespace sandboxd::test {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// A `lease` field in text format that is short, yet outlasts the stalls of a busy machine. `kind`
// is "ttl" or "idle_timeout".
std::string ShortLease(const std::string& kind);

// All pages of ListSandboxes.
std::vector<v1::Sandbox> ListSandboxes(const Client& client,
                                       Proto<v1::ListSandboxesRequest> request = {});

// The backend's entry in ListBackends.
v1::Backend DescribeBackend(const Client& client, std::string_view name);

bool Declares(const v1::Backend& backend, v1::Capability capability);

// Calls to one sandbox. Those that return no status fail the test if the call fails. A handle owns
// nothing: TestDaemon, or the fixture, deletes what is left.
class TestSandbox {
 public:
  static TestSandbox Create(const Client& client,
                            const Proto<v1::CreateSandboxRequest>& request = {});

  TestSandbox(Client client, std::string id) : client_(std::move(client)), id_(std::move(id)) {}

  const std::string& id() const { return id_; }

  // The same sandbox through another connection, as is needed after a restart.
  TestSandbox Via(const Client& client) const { return {client, id_}; }

  // As in Client, with `sandbox_id` filled in.
  template <typename Rpc>
  Stream<Rpc> Open(Proto<typename Rpc::Request> first = {}) const {
    first.message.set_sandbox_id(id_);
    return client_.Open<Rpc>(first);
  }
  template <typename Rpc>
  absl::StatusOr<typename Rpc::Response> Call(Proto<typename Rpc::Request> request = {}) const {
    return Open<Rpc>(std::move(request)).Result();
  }

  v1::Sandbox Get() const;
  v1::Usage Usage() const;
  void Delete() const;
  // Waits for the sandbox to end, without using it.
  v1::Sandbox AwaitEnd() const;

  // Each of these runs `script` in a shell. `options` holds the other fields of the command.
  v1::RunResponse Run(std::string_view script, Proto<v1::Command> options = {}) const;
  // Expects exit code 0, and returns stdout.
  std::string Output(std::string_view script, Proto<v1::Command> options = {}) const;
  Stream<rpc::Start> Start(std::string_view script, Proto<v1::Command> options = {}) const;
  // Starts it detached, and returns the command's id.
  std::string Spawn(std::string_view script, Proto<v1::Command> options = {}) const;

  Stream<rpc::Attach> Attach(const std::string& exec_id, uint64_t stdout_offset = 0,
                             uint64_t stderr_offset = 0) const;
  v1::Exec Wait(const std::string& exec_id) const;
  // The command as it is now.
  v1::Exec Peek(const std::string& exec_id) const;
  absl::Status Signal(const std::string& exec_id, int signal) const;
  absl::Status WriteStdin(const std::string& exec_id, std::string_view data,
                          bool close = false) const;

  // `options` holds the other fields of the first request. A path need not be UTF-8.
  absl::StatusOr<v1::FileInfo> Write(std::string_view path, std::string_view data,
                                     Proto<v1::WriteFileRequest> options = {}) const;
  absl::StatusOr<std::string> Read(std::string_view path,
                                   Proto<v1::ReadFileRequest> options = {}) const;
  absl::StatusOr<v1::FileInfo> Stat(std::string_view path) const;
  absl::StatusOr<v1::WriteTreeResponse> WriteTree(std::string_view path,
                                                  std::string_view tar) const;
  absl::StatusOr<std::string> ReadTree(std::string_view path,
                                       Proto<v1::ReadTreeRequest> options = {}) const;
  // The exact names in a directory, from all pages.
  std::vector<std::string> List(std::string_view path) const;
  // Waits until something is at `path`.
  [[nodiscard]] bool AwaitFile(std::string_view path) const;

 private:
  Client client_;
  std::string id_;
};

// Gathers a command's events, from one stream or from several in a row, and fails the test if they
// are out of order or if a byte comes twice or is skipped without being counted.
struct Transcript {
  struct Channel {
    std::string data;
    uint64_t offset = 0;  // Of the next byte.
    uint64_t dropped = 0;
  };

  void Add(const v1::ExecEvent& event);

  // Reads until stdout holds `text`. False if the stream ends first.
  template <typename Rpc>
  [[nodiscard]] bool ReadUntil(Stream<Rpc>& stream, std::string_view text) {
    while (!started || out.data.find(text) == std::string::npos) {
      const auto response = stream.Read();
      if (!response) return false;
      Add(response->event());
    }
    return true;
  }

  template <typename Rpc>
  absl::Status ReadToEnd(Stream<Rpc>& stream) {
    while (const auto response = stream.Read()) Add(response->event());
    return stream.Finish();
  }
  template <typename Rpc>
  absl::Status ReadToEnd(Stream<Rpc>&& stream) {
    return ReadToEnd(stream);
  }

  bool started = false;
  v1::Exec exec;  // As last reported.
  bool finished = false;
  Channel out;
  Channel err;
};

}  // namespace sandboxd::test

#endif  // INTEGRATION_TESTS_HARNESS_TEST_SANDBOX_H_
