#include "backends/vercel/sessions.h"

#include <chrono>
#include <utility>

#include "backends/hosted/polling.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::vercel {
namespace {

using hosted::Repeat;
using Purpose = Sessions::Purpose;

constexpr int kMaxSnapshotPages = 100;
// So that Vercel deletes what no daemon comes back for.
constexpr std::chrono::milliseconds kLifeOfPause = std::chrono::days(90);
constexpr std::chrono::milliseconds kLifeOfStraySnapshot = std::chrono::days(1);

std::string TagFor(Purpose purpose) {
  return purpose == Purpose::kPause ? "sandboxd-paused" : "sandboxd-copied";
}

}  // namespace

Sessions::Sessions(const Project& project, std::string name, Json created)
    : project_(project), name_(std::move(name)), reply_(std::move(created)) {}

Task<absl::Status> Sessions::Refresh() { return Take(project_.api.Get(ReadTarget(false))); }

bool Sessions::is_resumable() const {
  const std::string id = TextAt(session(), "/id");
  return hosted::IsAmong(status(), "snapshotting stopping stopped") &&
         (Tagged(Purpose::kPause) == id || Tagged(Purpose::kCopy) == id);
}

Task<absl::StatusOr<std::string>> Sessions::Target(std::string_view verb) {
  if (TextAt(session(), "/id").empty()) CO_RETURN_IF_ERROR(co_await Refresh());
  co_return project_.SessionTarget(TextAt(session(), "/id"), verb);
}

// A plain stop would save the disk only if the session had begun as a persistent one.
Task<absl::StatusOr<std::string>> Sessions::Stop(Purpose purpose) {
  CO_RETURN_IF_ERROR(co_await Settle());
  if (purpose == Purpose::kPause && is_resumable() && !Tagged(purpose).empty()) {
    co_return co_await SnapshotOf(Tagged(purpose));
  }
  CO_RETURN_IF_ERROR(co_await Resume());
  CO_RETURN_IF_ERROR(co_await Tag(purpose));
  const std::string id = TextAt(session(), "/id");
  const Json body = {{"expiration", purpose == Purpose::kPause ? kLifeOfPause.count() : 0}};
  // A repeat finds the session stopped, and makes no second one.
  const absl::StatusOr<Json> made =
      co_await project_.api.Post(project_.SessionTarget(id, "snapshot"), body, Repeat::kSafe);
  if (made.ok()) last_snapshot_ = At(*made, "/snapshot");
  // The id of one that was made must get out, even if the sandbox is being deleted.
  if (const absl::Status settled = co_await Settle(); !made.ok()) CO_RETURN_IF_ERROR(settled);
  CO_ASSIGN_OR_RETURN(std::string snapshot, co_await SnapshotOf(id));
  if (!snapshot.empty()) co_return snapshot;
  CO_RETURN_IF_ERROR(made);
  co_return Error(Reason::kBackendFailed, "Vercel could not take the snapshot");
}

Task<absl::Status> Sessions::Resume() {
  CO_RETURN_IF_ERROR(co_await Settle());
  if (is_resumable()) {
    absl::Status started = co_await StartFromSnapshot();
    // The snapshot that is remembered may have been deleted since.
    if (const int refusal = hosted::RefusalOf(started);
        refusal == 400 || refusal == hosted::kNotFound || refusal == 410) {
      last_snapshot_ = nullptr;
      started = co_await StartFromSnapshot();
    }
    CO_RETURN_IF_ERROR(started);
    if (status() != "running") CO_RETURN_IF_ERROR(co_await Settle());
  }
  if (status() != "running") {
    co_return Error(Reason::kBackendFailed, "the sandbox at Vercel is not running but ",
                    project_.api.config().Scrub(status()));
  }
  if (Tagged(Purpose::kPause).empty() && Tagged(Purpose::kCopy).empty()) co_return absl::OkStatus();
  CO_RETURN_IF_ERROR(co_await DeleteSnapshotOfPause());
  co_return co_await Tag(std::nullopt);
}

Task<absl::Status> Sessions::StartFromSnapshot() {
  CO_ASSIGN_OR_RETURN(const std::string snapshot, co_await SnapshotOf(TextAt(session(), "/id")));
  // Any other snapshot would bring back an older disk.
  if (snapshot.empty()) {
    CO_RETURN_IF_ERROR(co_await Tag(std::nullopt));
    co_return Error(Reason::kBackendFailed, "Vercel has no snapshot of the sandbox's disk");
  }
  const Json change = {{"currentSnapshotId", snapshot}};
  CO_RETURN_IF_ERROR(co_await Update(change));
  co_return co_await Take(project_.api.Get(ReadTarget(true)));
}

Task<absl::Status> Sessions::Delete() {
  CO_RETURN_IF_ERROR(co_await Refresh());
  const bool has_drives = !At(reply_, "/sandbox/mounts").empty();
  if (has_drives || is_resumable()) CO_RETURN_IF_ERROR(co_await Settle());
  // It is the stop of a session that commits what it wrote to a drive.
  if (has_drives && status() == "running") {
    const Json nothing = Json::object();
    const std::string target = project_.SessionTarget(TextAt(session(), "/id"), "stop");
    const absl::Status asked =
        (co_await project_.api.Post(target, nothing, Repeat::kSafe)).status();
    CO_RETURN_IF_ERROR(co_await Settle());
    if (status() == "running") CO_RETURN_IF_ERROR(asked);
  }
  CO_RETURN_IF_ERROR(co_await DeleteSnapshotOfPause());
  co_return (co_await project_.api.Delete(project_.SandboxTarget(name_))).status();
}

std::string Sessions::ReadTarget(bool resume) const {
  return project_.SandboxTarget(name_) + (resume ? "&resume=true" : "&resume=false");
}

std::string Sessions::Tagged(Purpose purpose) const {
  return TextAt(reply_, "/sandbox/tags/" + TagFor(purpose));
}

Task<absl::Status> Sessions::Take(Task<absl::StatusOr<Json>> reading) {
  CO_ASSIGN_OR_RETURN(Json reply, co_await reading);
  if (TextAt(reply, "/session/id").empty() || TextAt(reply, "/session/status").empty()) {
    co_return hosted::BadReply(project_.api.config(), "it has no session");
  }
  reply_ = std::move(reply);
  co_return absl::OkStatus();
}

Task<absl::Status> Sessions::Settle() {
  return Take(hosted::AwaitSettled(project_.api, ReadTarget(false), "pending snapshotting stopping",
                                   "/session/status"));
}

Task<absl::Status> Sessions::Update(const Json& change) {
  http::Request request = hosted::JsonRequest("PATCH", project_.SandboxTarget(name_), change);
  co_return (co_await project_.api.Call(std::move(request), Repeat::kSafe)).status();
}

// Only a persistent sandbox gets its disk back, but each end of one leaves a snapshot.
Task<absl::Status> Sessions::Tag(std::optional<Purpose> purpose) {
  Json tags = At(reply_, "/sandbox/tags");
  if (!tags.is_object()) co_return hosted::BadReply(project_.api.config(), "it has no tags");
  tags.erase(TagFor(Purpose::kPause));
  tags.erase(TagFor(Purpose::kCopy));
  if (purpose) tags[TagFor(*purpose)] = TextAt(session(), "/id");
  const Json change = {{"tags", tags},
                       {"persistent", purpose.has_value()},
                       {"snapshotExpiration", kLifeOfStraySnapshot.count()}};
  co_return co_await Update(change);
}

Task<absl::StatusOr<std::string>> Sessions::SnapshotOf(std::string session_id) {
  const auto is_wanted = [&](const Json& snapshot) {
    return TextAt(snapshot, "/sourceSessionId") == session_id &&
           TextAt(snapshot, "/status") == "created";
  };
  if (is_wanted(last_snapshot_)) co_return TextAt(last_snapshot_, "/id");
  std::string cursor;
  for (int pages = 0; pages < kMaxSnapshotPages; ++pages) {
    const std::string query = http::Query({{"teamId", project_.team_id},
                                           {"project", project_.id},
                                           {"name", name_},
                                           {"cursor", cursor}});
    CO_ASSIGN_OR_RETURN(const Json page,
                        co_await project_.api.Get("/v2/sandboxes/snapshots" + query));
    if (!At(page, "/snapshots").is_array()) break;
    for (const Json& snapshot : ListAt(page, "/snapshots")) {
      if (is_wanted(snapshot)) co_return TextAt(snapshot, "/id");
    }
    cursor = TextAt(page, "/pagination/next");
    if (cursor.empty()) co_return std::string();
  }
  co_return hosted::BadReply(project_.api.config(), "it has no whole list of snapshots");
}

Task<absl::Status> Sessions::DeleteSnapshotOfPause() {
  if (Tagged(Purpose::kPause).empty()) co_return absl::OkStatus();
  CO_ASSIGN_OR_RETURN(const std::string snapshot, co_await SnapshotOf(Tagged(Purpose::kPause)));
  if (snapshot.empty()) co_return absl::OkStatus();
  const absl::Status deleted =
      (co_await project_.api.Delete(project_.SnapshotTarget(snapshot))).status();
  last_snapshot_ = nullptr;
  co_return hosted::RefusalOf(deleted) == hosted::kNotFound ? absl::OkStatus() : deleted;
}

}  // namespace sandboxd::vercel
