// What the services share in reading and writing the API's messages.

#ifndef DAEMON_SERVICE_MESSAGES_H_
#define DAEMON_SERVICE_MESSAGES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/service/validation.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/message.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace sandboxd {

// For a static_assert that a value of core can be cast to the API's, and back.
template <typename Core, typename Api>
constexpr bool Same(Core core, Api api) {
  return static_cast<int>(core) == static_cast<int>(api);
}

// Empty for UNSPECIFIED. `is_known` is the API enum's NAME_IsValid.
template <typename Enum>
absl::StatusOr<std::optional<Enum>> ReadEnum(std::string_view field, int value,
                                             bool (*is_known)(int)) {
  if (!is_known(value)) return InvalidField(field, "has the unknown value ", value);
  if (value == 0) return std::nullopt;
  return static_cast<Enum>(value);
}

// Refuses one that is malformed, negative, or over ten years.
absl::StatusOr<std::chrono::nanoseconds> ReadDuration(std::string_view field,
                                                      const google::protobuf::Duration& duration);

// As JSON. Refuses what JSON cannot say, and what is nested too deep.
absl::StatusOr<std::string> ReadStruct(std::string_view field,
                                       const google::protobuf::Struct& message);

void WriteDuration(std::chrono::nanoseconds duration, google::protobuf::Duration& message);
void WriteTime(std::chrono::system_clock::time_point time, google::protobuf::Timestamp& message);

// Tells a retry from another request. Fingerprints are stored, so the hash must never change.
uint64_t Fingerprint(const google::protobuf::Message& message);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_MESSAGES_H_
