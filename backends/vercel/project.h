#ifndef BACKENDS_VERCEL_PROJECT_H_
#define BACKENDS_VERCEL_PROJECT_H_

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "backends/hosted/api.h"

namespace sandboxd::vercel {

// The API, and the targets in it. Every call names the team.
struct Project {
  std::string TeamQuery() const { return http::Query({{"teamId", team_id}}); }
  std::string ProjectQuery() const { return http::Query({{"teamId", team_id}, {"projectId", id}}); }

  std::string SandboxTarget(std::string_view name) const {
    return absl::StrCat("/v2/sandboxes/", http::Escape(name), ProjectQuery());
  }
  std::string SessionTarget(std::string_view session, std::string_view verb) const {
    return absl::StrCat("/v2/sandboxes/sessions/", http::Escape(session), "/", verb, TeamQuery());
  }
  std::string SnapshotTarget(std::string_view snapshot) const {
    return absl::StrCat("/v2/sandboxes/snapshots/", http::Escape(snapshot), TeamQuery());
  }
  std::string DriveTarget(std::string_view name) const {
    return absl::StrCat("/v2/sandboxes/drives/", http::Escape(name), ProjectQuery());
  }

  hosted::Api api;
  std::string team_id;
  std::string id;
};

}  // namespace sandboxd::vercel

#endif  // BACKENDS_VERCEL_PROJECT_H_
