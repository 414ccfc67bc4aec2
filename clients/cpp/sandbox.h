#ifndef CLIENTS_CPP_SANDBOX_H_
#define CLIENTS_CPP_SANDBOX_H_

#include <cstddef>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/connection.h"
#include "clients/cpp/execution.h"
#include "clients/cpp/files.h"
#include "sandboxd/v1/exec.pb.h"
#include "sandboxd/v1/sandbox.pb.h"

namespace sandboxd::client {

// A program and its arguments, passed unchanged.
v1::Command Argv(const std::vector<std::string>& argv);

// A script for /bin/sh.
v1::Command Shell(std::string_view script);

struct RunOptions {
  // For stdout and stderr together, of which each is sure of half. What is beyond it counts as
  // dropped. This is also the most: Start has no bound.
  size_t max_output_bytes = size_t{64} << 20;
};

// A handle to a sandbox, from Client::Create or Client::sandbox. Destroying it leaves the sandbox
// to its lease. Thread-safe.
class Sandbox {
 public:
  // The id, or the name that Client::sandbox was given.
  const std::string& id() const { return id_; }

  // The sandbox as Client::Create got it. Empty in a handle from Client::sandbox.
  const v1::Sandbox& granted() const { return granted_; }

  // As Client::WithStop.
  Sandbox WithStop(std::stop_token stop) const {
    return {connection_.WithStop(std::move(stop)), id_, granted_};
  }

  absl::StatusOr<v1::Sandbox> Get() const;
  absl::StatusOr<v1::Usage> GetUsage() const;

  absl::StatusOr<v1::Sandbox> Pause() const;
  absl::StatusOr<v1::Sandbox> Resume() const;

  // With no lease, the current one starts again.
  absl::StatusOr<v1::Sandbox> Renew(const v1::Lease& lease = {}) const;

  // Replaces the whole network policy.
  absl::StatusOr<v1::Sandbox> SetNetwork(const v1::NetworkPolicy& network) const;

  // Returns whether there was such a sandbox.
  absl::StatusOr<bool> Delete() const;

  // Runs a command once, to its end. Its `stdin` may have any size. A command that fails is a
  // result, not an error. A requested stop kills it.
  absl::StatusOr<v1::RunResponse> Run(v1::Command command, const RunOptions& options = {}) const;

  // Starts a command once. Its output is kept for Execution::Follow, and it waits if that lags.
  absl::StatusOr<Execution> Start(v1::Command command) const;

  // Starts a command that waits for no reader. It has a result if it could not start.
  absl::StatusOr<v1::Exec> StartDetached(v1::Command command) const;

  // A handle to a command that was started earlier. Makes no call.
  Execution execution(std::string exec_id, Execution::Offsets from = {}) const {
    return {connection_, id_, std::move(exec_id), from};
  }

  // All pages. The request's `sandbox_id` is filled in.
  absl::StatusOr<v1::ListExecsResponse> ListExecs(v1::ListExecsRequest request = {}) const;

  // Acts as `user`, or as the sandbox's own.
  Files files(std::string user = "") const { return {connection_, id_, std::move(user)}; }

 private:
  friend class Client;

  Sandbox(Connection connection, std::string id, v1::Sandbox granted)
      : connection_(std::move(connection)), id_(std::move(id)), granted_(std::move(granted)) {}

  template <typename Request>
  Request NewRequest() const;

  Connection connection_;
  std::string id_;
  v1::Sandbox granted_;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_SANDBOX_H_
