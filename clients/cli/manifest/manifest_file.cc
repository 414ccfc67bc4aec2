#include "clients/cli/manifest/manifest_file.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "clients/cli/manifest/toml_fields.h"
#include "clients/cpp/durations.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kMaxManifestBytes = size_t{4} << 20U;
constexpr uint32_t kManifestVersion = 1;

// What entries and setup commands share.
absl::Status ReadUserAndTimeout(const TomlFields& fields, auto& step) {
  ASSIGN_OR_RETURN(*step.mutable_user(), fields.Text("user"));
  ASSIGN_OR_RETURN(const std::chrono::nanoseconds timeout, fields.Duration("timeout"));
  if (timeout.count() > 0) *step.mutable_timeout() = client::ToProto(absl::FromChrono(timeout));
  return absl::OkStatus();
}

absl::Status ReadEnvironment(const TomlFields& fields, auto& message) {
  ASSIGN_OR_RETURN(const auto variables, fields.Variables("environment"));
  message.mutable_environment()->insert(variables.begin(), variables.end());
  return absl::OkStatus();
}

absl::Status AddCloneEntry(const TomlFields& fields, v1::ManifestEntry entry,
                           Workspace& workspace) {
  RETURN_IF_ERROR(fields.AllowOnly(
      "an entry with git", {"path", "git", "ref", "depth", "subdirectory", "user", "timeout"}));
  v1::GitRepository& git = *entry.mutable_git();
  ASSIGN_OR_RETURN(*git.mutable_url(), fields.Text("git"));
  ASSIGN_OR_RETURN(*git.mutable_ref(), fields.Text("ref"));
  ASSIGN_OR_RETURN(*git.mutable_subdirectory(), fields.Text("subdirectory"));
  ASSIGN_OR_RETURN(const uint32_t depth, fields.Count("depth"));
  git.set_depth(depth);
  workspace.AddClone(std::move(entry));
  return absl::OkStatus();
}

absl::Status AddCopyEntry(const TomlFields& fields, const std::filesystem::path& folder,
                          v1::ManifestEntry entry, Workspace& workspace) {
  ASSIGN_OR_RETURN(const std::string local, fields.Text("copy"));
  if (local.starts_with('~')) {
    return fields.Invalid("copy", "~ is not expanded; write the whole path");
  }
  ASSIGN_OR_RETURN(const std::optional<uint32_t> mode, fields.Mode("mode"));
  if (mode) entry.mutable_uploaded_file()->set_mode(*mode);
  const absl::Status added = workspace.AddCopy(folder / local, std::move(entry));
  return added.ok() ? added : fields.Invalid("copy", added.message());
}

absl::Status AddEntry(const TomlFields& fields, const std::filesystem::path& folder,
                      Workspace& workspace) {
  const std::vector<std::string_view> kinds = {"content", "directory", "copy", "git"};
  const auto is_given = [&](std::string_view kind) { return fields.Has(kind); };
  if (std::ranges::count_if(kinds, is_given) != 1) {
    RETURN_IF_ERROR(
        fields.AllowOnly("an entry", {"path", "content", "directory", "copy", "git", "mode", "ref",
                                      "depth", "subdirectory", "user", "timeout"}));
    return fields.Invalid("", "an entry must have exactly one of content, directory, copy and git");
  }
  const std::string_view kind = *std::ranges::find_if(kinds, is_given);
  v1::ManifestEntry entry;
  ASSIGN_OR_RETURN(*entry.mutable_path(), fields.Text("path"));
  RETURN_IF_ERROR(ReadUserAndTimeout(fields, entry));
  if (kind == "git") return AddCloneEntry(fields, std::move(entry), workspace);
  RETURN_IF_ERROR(fields.AllowOnly(absl::StrCat("an entry with ", kind),
                                   {"path", kind, "mode", "user", "timeout"}));
  if (kind == "copy") return AddCopyEntry(fields, folder, std::move(entry), workspace);

  if (entry.path().empty()) return fields.Invalid(kind, "needs a path beside it");
  ASSIGN_OR_RETURN(const std::optional<uint32_t> mode, fields.Mode("mode"));
  if (kind == "content") {
    v1::InlineFile& file = *entry.mutable_file();
    ASSIGN_OR_RETURN(*file.mutable_content(), fields.Text("content", /*may_be_empty=*/true));
    if (mode) file.set_mode(*mode);
  } else {
    if (!fields.Flag("directory").value_or(false)) {
      return fields.Invalid("directory", "must be true, without quotes; `path` names it");
    }
    v1::EmptyDirectory& directory = *entry.mutable_directory();
    if (mode) directory.set_mode(*mode);
  }
  *workspace.manifest.add_entries() = std::move(entry);
  return absl::OkStatus();
}

absl::Status ReadSetup(const TomlFields& fields, v1::SetupCommand& command) {
  RETURN_IF_ERROR(fields.AllowOnly(
      "a setup command", {"shell", "argv", "user", "working_directory", "environment", "timeout"}));
  if (fields.Has("shell") == fields.Has("argv")) {
    return fields.Invalid("", "a setup command must have exactly one of shell and argv");
  }
  ASSIGN_OR_RETURN(*command.mutable_shell(), fields.Text("shell"));
  ASSIGN_OR_RETURN(const std::vector<std::string> argv, fields.Texts("argv"));
  command.mutable_argv()->Assign(argv.begin(), argv.end());
  ASSIGN_OR_RETURN(*command.mutable_working_directory(), fields.Text("working_directory"));
  RETURN_IF_ERROR(ReadEnvironment(fields, command));
  return ReadUserAndTimeout(fields, command);
}

}  // namespace

absl::StatusOr<Workspace> ReadManifestFile(const std::string& file) {
  ASSIGN_OR_RETURN(const toml::table document,
                   ReadTomlFile(file, "the manifest", kMaxManifestBytes));
  const TomlFields top(file, document);
  RETURN_IF_ERROR(top.CheckVersion(kManifestVersion));
  RETURN_IF_ERROR(top.AllowOnly("a manifest", {"version", "environment", "entries", "setup"}));

  Workspace workspace;
  RETURN_IF_ERROR(ReadEnvironment(top, workspace.manifest));
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  ASSIGN_OR_RETURN(const std::vector<TomlFields> entries, top.Tables("entries"));
  for (const TomlFields& entry : entries) RETURN_IF_ERROR(AddEntry(entry, folder, workspace));
  ASSIGN_OR_RETURN(const std::vector<TomlFields> commands, top.Tables("setup"));
  for (const TomlFields& command : commands) {
    RETURN_IF_ERROR(ReadSetup(command, *workspace.manifest.add_setup()));
  }
  return workspace;
}

}  // namespace sandboxd::cli
