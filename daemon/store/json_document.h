// Documents whose record is a JSON object with a version.

#ifndef DAEMON_STORE_JSON_DOCUMENT_H_
#define DAEMON_STORE_JSON_DOCUMENT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "daemon/store/records.h"
#include "nlohmann/json.hpp"

namespace sandboxd {

inline constexpr int kJsonDocumentVersion = 1;

inline int64_t NanosecondsOf(Time time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

inline Time TimeFrom(const nlohmann::json& number) {
  return Time(std::chrono::nanoseconds(number.get<int64_t>()));
}

inline Document MakeDocument(const char* kind, std::string key, nlohmann::json json) {
  json["version"] = kJsonDocumentVersion;
  return {kind, std::move(key),
          json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

// `read` may throw the JSON library's exceptions.
template <typename T>
absl::StatusOr<T> ReadDocument(const Document& document, T (*read)(const nlohmann::json&)) {
  try {
    const nlohmann::json json = nlohmann::json::parse(document.record);
    if (json.at("version") == kJsonDocumentVersion) return read(json);
    return absl::FailedPreconditionError(absl::StrCat("a newer sandboxd wrote a ", document.kind,
                                                      " in the database; upgrade this one"));
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(absl::StrCat(
        "a ", document.kind, " in the database is corrupt (JSON error ", error.id, ")"));
  }
}

}  // namespace sandboxd

#endif  // DAEMON_STORE_JSON_DOCUMENT_H_
