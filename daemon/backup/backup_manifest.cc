#include "daemon/backup/backup_manifest.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/store/state_format.h"
#include "nlohmann/json.hpp"

namespace sandboxd {
namespace {

constexpr std::string_view kBackupFormat = "sandboxd-backup";
constexpr int kBackupVersion = 1;

}  // namespace

std::string WriteBackupManifest(const BackupManifest& manifest) {
  const nlohmann::json json = {{"format", kBackupFormat},
                               {"version", kBackupVersion},
                               {"state_format", kStateFormat},
                               {"sandboxd_version", kVersion},
                               {"create_time", manifest.create_time},
                               {"with_secrets", manifest.with_secrets}};
  return json.dump(2) + "\n";
}

absl::StatusOr<BackupManifest> ReadBackupManifest(std::string_view text) {
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.at("format") != kBackupFormat)
      return absl::DataLossError("it is no backup of sandboxd");
    if (json.at("version").get<int>() > kBackupVersion ||
        json.at("state_format").get<int>() > kStateFormat) {
      return absl::FailedPreconditionError(absl::StrCat(
          "a newer sandboxd made it (", Printable(json.value("sandboxd_version", "")),
          ", and this is ", kVersion, "); restore it with that version or a later one"));
    }
    return BackupManifest{json.at("create_time"), json.at("with_secrets")};
  } catch (const nlohmann::json::exception& error) {
    return absl::DataLossError(absl::StrCat(
        "it is no backup of sandboxd, or its manifest is damaged (JSON error ", error.id, ")"));
  }
}

}  // namespace sandboxd
