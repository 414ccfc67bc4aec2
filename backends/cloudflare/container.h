#ifndef BACKENDS_CLOUDFLARE_CONTAINER_H_
#define BACKENDS_CLOUDFLARE_CONTAINER_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/api.h"
#include "base/async/task_group.h"

namespace sandboxd::cloudflare {

// The bridge's routes for one id. Any request starts a container if the id has none, so one that
// a delete overtook would leave an orphan. A request therefore runs to its end even if its caller
// is cancelled, and Delete waits for them all and lets no more begin.
class Container {
 public:
  Container(hosted::Api api, std::string id) : api_(std::move(api)), id_(std::move(id)) {}

  const std::string& id() const { return id_; }
  const hosted::Config& config() const { return api_.config(); }

  // Returns the reply of `running`. It is sent once, as two at a time would start two containers.
  Task<absl::StatusOr<Json>> Start();

  // `path` lies in /workspace, and needs no escaping. It may be written twice.
  Task<absl::Status> PutFile(std::string path, std::string bytes);
  Task<absl::StatusOr<std::string>> GetFile(std::string path);

  // The events of `/bin/sh -c SCRIPT`.
  Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Exec(std::string script);

  // Runs it to its end, once, and returns its output, which must be short. `task` is for messages,
  // such as "list its mounts".
  Task<absl::StatusOr<std::string>> Run(std::string task, std::string script);

  // A tar archive of /workspace, without what matches one of the patterns between the commas.
  Task<absl::StatusOr<std::unique_ptr<http::ResponseStream>>> Persist(std::string excludes);

  // Sends it once, to a route such as "/mount".
  Task<absl::Status> Post(std::string route, Json body);

  Task<absl::Status> Delete();

 private:
  template <typename T>
  Task<absl::StatusOr<T>> ToItsEnd(Task<absl::StatusOr<T>> request);

  std::string Route(const std::string& rest) const { return "/v1/sandbox/" + id_ + rest; }

  const hosted::Api api_;
  const std::string id_;
  bool deleted_ = false;
  TaskGroup requests_;
};

}  // namespace sandboxd::cloudflare

#endif  // BACKENDS_CLOUDFLARE_CONTAINER_H_
