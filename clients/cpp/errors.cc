#include "clients/cpp/errors.h"

#include <optional>
#include <string>

#include "absl/strings/cord.h"

namespace sandboxd::client {
namespace {

constexpr std::string_view kPayload = "sandboxd.v1.ErrorReason";

}  // namespace

v1::ErrorReason ReasonOf(const absl::Status& status) {
  v1::ErrorReason reason = v1::ERROR_REASON_UNSPECIFIED;
  if (const std::optional<absl::Cord> name = status.GetPayload(kPayload)) {
    v1::ErrorReason_Parse("ERROR_REASON_" + std::string(*name), &reason);
  }
  return reason;
}

bool IsInputUnwanted(const absl::Status& status) {
  const v1::ErrorReason reason = ReasonOf(status);
  return reason == v1::ERROR_REASON_STDIN_CLOSED || reason == v1::ERROR_REASON_EXEC_FINISHED;
}

absl::Status WithReason(absl::Status status, std::string_view name) {
  status.SetPayload(kPayload, absl::Cord(name));
  return status;
}

}  // namespace sandboxd::client
