#include "daemon/service/messages.h"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "base/status_macros.h"
#include "daemon/service/validation.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/json/json.h"

namespace sandboxd {
namespace {

constexpr std::chrono::seconds kLongestDuration = std::chrono::days(3650);
// Below what protobuf's own parsers take, in every client and wherever the field stands.
constexpr int kMaxStructDepth = 24;

bool IsNestedDeeperThan(int levels, const google::protobuf::Value& value) {
  if (!value.has_struct_value() && !value.has_list_value()) return false;
  const auto too_deep = [&](const auto& inner) { return IsNestedDeeperThan(levels - 1, inner); };
  return levels == 0 || std::ranges::any_of(value.list_value().values(), too_deep) ||
         std::ranges::any_of(value.struct_value().fields(),
                             [&](const auto& member) { return too_deep(member.second); });
}

void WriteSecondsAndNanos(std::chrono::nanoseconds time, auto& message) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  message.set_seconds(seconds.count());
  // Not `time - seconds`, which can overflow.
  const int64_t nanos = time.count() % std::nano::den;
  message.set_nanos(static_cast<int32_t>(nanos < 0 ? nanos + std::nano::den : nanos));
}

}  // namespace

absl::StatusOr<std::chrono::nanoseconds> ReadDuration(std::string_view field,
                                                      const google::protobuf::Duration& duration) {
  if (duration.seconds() < 0 || duration.nanos() < 0) return InvalidField(field, "is negative");
  if (duration.nanos() >= std::nano::den)
    return InvalidField(field, "has nanos of a second or more");
  if (duration.seconds() > kLongestDuration.count())
    return InvalidField(field, "is over ten years");
  return std::chrono::seconds(duration.seconds()) + std::chrono::nanoseconds(duration.nanos());
}

absl::StatusOr<std::string> ReadStruct(std::string_view field,
                                       const google::protobuf::Struct& message) {
  for (const auto& [name, value] : message.fields()) {
    if (!IsNestedDeeperThan(kMaxStructDepth - 1, value)) continue;
    return InvalidField(field, "is nested more than ", kMaxStructDepth, " levels deep");
  }
  std::string json;
  if (google::protobuf::json::MessageToJsonString(message, &json).ok()) return json;
  return InvalidField(field, "holds a value that JSON cannot, such as NaN");
}

void WriteDuration(std::chrono::nanoseconds duration, google::protobuf::Duration& message) {
  WriteSecondsAndNanos(std::max(duration, std::chrono::nanoseconds::zero()), message);
}

void WriteTime(std::chrono::system_clock::time_point time, google::protobuf::Timestamp& message) {
  WriteSecondsAndNanos(time.time_since_epoch(), message);
}

// Deterministic serialisation puts fields and map entries in order and leaves out defaults, so new
// fields do not change it. A test pins the result.
uint64_t Fingerprint(const google::protobuf::Message& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    static_cast<void>(message.SerializeToCodedStream(&coded));  // A string does not fail.
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  uint64_t fingerprint = 0;
  for (const unsigned char byte : std::span(digest).first<8>())
    fingerprint = (fingerprint << 8U) | byte;
  return fingerprint;
}

}  // namespace sandboxd
