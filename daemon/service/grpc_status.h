#ifndef DAEMON_SERVICE_GRPC_STATUS_H_
#define DAEMON_SERVICE_GRPC_STATUS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace sandboxd {

inline constexpr std::string_view kReasonTrailer = "sandboxd-reason";

// An error as it travels. Together the fields stay under gRPC's 8 KiB limit on metadata.
struct GrpcError {
  absl::StatusCode code;
  std::string message;  // Printable UTF-8.
  std::string reason;   // For kReasonTrailer.
  std::string details;  // A google.rpc.Status with an ErrorInfo.
};

// An error with no Reason becomes INTERNAL.
GrpcError ToGrpcError(const absl::Status& error);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_GRPC_STATUS_H_
