// The messages of file.proto, to and from core's values. Readers validate, and writers trust
// nothing that came from a sandbox.

#ifndef DAEMON_SERVICE_FILE_MESSAGES_H_
#define DAEMON_SERVICE_FILE_MESSAGES_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/status_macros.h"
#include "daemon/core/file_values.h"
#include "daemon/core/stream.h"
#include "daemon/service/validation.h"
#include "sandboxd/v1/file.pb.h"

namespace sandboxd {

// Whichever of `field` and its raw_ twin is set.
absl::StatusOr<std::string> ReadPath(std::string_view field, const std::string& text,
                                     const std::string& raw);

absl::StatusOr<FileRef> ReadFileRef(const auto& request) {
  RETURN_IF_ERROR(CheckSandboxId(request.sandbox_id()));
  RETURN_IF_ERROR(CheckUser("user", request.user()));
  ASSIGN_OR_RETURN(std::string path, ReadPath("path", request.path(), request.raw_path()));
  return FileRef{.path = std::move(path), .user = request.user()};
}

absl::StatusOr<std::vector<std::string>> ReadExclusions(const v1::ReadTreeRequest& request);

void WriteFileInfo(const FileInfo& info, v1::FileInfo& message);
v1::WatchFilesResponse ToWatchResponse(const std::vector<FileChange>& changes);

// The messages of a WriteFile or WriteTree call: a first one that says where, and then data.
template <typename Request>
class Upload {
 public:
  explicit Upload(Source<Request> requests) : requests_(std::move(requests)) {}

  // Call it once, first.
  Task<absl::StatusOr<const Request*>> Begin() {
    CO_ASSIGN_OR_RETURN(pending_, co_await requests_());
    if (!pending_) co_return InvalidField("the call", "had no message");
    co_return &*pending_;
  }

  // Ends cleanly only if the last message had `finish`.
  Source<std::string> Data() {
    return [this] { return NextData(); };
  }

 private:
  Task<absl::StatusOr<std::optional<std::string>>> NextData() {
    while (true) {
      std::optional<Request> request = std::exchange(pending_, std::nullopt);
      if (!request) {
        CO_ASSIGN_OR_RETURN(request, co_await requests_());
        if (!request && finished_) co_return std::nullopt;
        if (!request) {
          co_return InvalidField("finish",
                                 "was not set in the last message, so the data may be cut short");
        }
        CO_RETURN_IF_ERROR(CheckLater(*request));
      }
      CO_RETURN_IF_ERROR(CheckData("data", request->data()));
      finished_ = request->finish();
      if (!request->data().empty()) co_return std::move(*request->mutable_data());
    }
  }

  absl::Status CheckLater(const Request& request) const {
    if (finished_) return InvalidField("finish", "was set, but another message followed");
    bool has_mode = false;
    if constexpr (requires { request.has_mode(); }) has_mode = request.has_mode();
    if (!has_mode && request.sandbox_id().empty() && request.path().empty() &&
        request.raw_path().empty() && request.user().empty()) {
      return absl::OkStatus();
    }
    return InvalidField("sandbox_id, path, user and mode", "belong in the first message only");
  }

  Source<Request> requests_;
  std::optional<Request> pending_;
  bool finished_ = false;
};

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_FILE_MESSAGES_H_
