#ifndef CLIENTS_CPP_PORTS_H_
#define CLIENTS_CPP_PORTS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "clients/cpp/client.h"
#include "sandboxd/v1/port.pb.h"

namespace sandboxd::client {

// A TCP connection to a server in a sandbox. One thread may write while another reads. Destroying
// it before Finish has returned resets it.
class PortConnection {
 public:
  // The next bytes. Empty once the server has ended its direction.
  absl::StatusOr<std::string> Read();

  // These give ABORTED if the connection is over. Read or Finish then says why.
  absl::Status Write(std::string_view bytes);
  absl::Status CloseWrite();

  // For the reader. Discards what the server still sends, and waits until both directions have
  // ended, which takes a CloseWrite.
  absl::Status Finish();

 private:
  friend class Ports;

  explicit PortConnection(std::unique_ptr<DuplexStream> call) : call_(std::move(call)) {}

  absl::Status Send(const v1::ConnectPortRequest& request);

  std::unique_ptr<DuplexStream> call_;
  bool read_ended_ = false;
};

// The servers of one sandbox. Thread-safe.
class Ports {
 public:
  Ports(const Client& client, std::string sandbox_id_or_name)
      : connection_(client.connection()), sandbox_id_(std::move(sandbox_id_or_name)) {}

  absl::StatusOr<PortConnection> Connect(uint16_t port) const;

  // Gives PORT_NOT_LISTENING after `timeout`.
  absl::Status WaitFor(uint16_t port, absl::Duration timeout = absl::Minutes(1)) const;

  // Makes a new preview, and so is sent only once.
  absl::StatusOr<v1::ExposePortResponse> Expose(
      uint16_t port, std::optional<absl::Duration> ttl = std::nullopt) const;

  // All pages.
  absl::StatusOr<v1::ListPortsResponse> List() const;

  // Ends all previews of a port, or one.
  absl::StatusOr<v1::ClosePortResponse> Close(uint16_t port) const;
  absl::StatusOr<v1::ClosePortResponse> ClosePreview(std::string preview_id) const;

 private:
  template <typename Request>
  Request ForPort(uint16_t port) const;

  Connection connection_;
  std::string sandbox_id_;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_PORTS_H_
