#include "backends/hosted/ledger.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "backends/system/files.h"
#include "backends/system/status.h"

namespace sandboxd::hosted {
namespace {

Result<std::map<std::string, std::string>> ReadEntries(const std::string& folder) {
  std::map<std::string, std::string> entries;
  const Result<UniqueFd> opened = OpenAt(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
  if (opened.FailedWith(ENOENT)) return entries;
  RETURN_IF_ERROR(opened);
  ASSIGN_OR_RETURN(const auto names, ListNames(opened->get(), folder));
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(entries[name], ReadSmallFile(opened->get(), name));
  }
  return entries;
}

}  // namespace

Task<absl::Status> Ledger::Put(const std::string& name, std::string value) {
  return worker_.Run([file = folder_ / name, value = std::move(value)] {
    std::error_code reported_below;
    std::filesystem::create_directories(file.parent_path(), reported_below);
    return BackendStatus(WriteSmallFile(AT_FDCWD, file, value));
  });
}

Task<absl::Status> Ledger::Erase(const std::string& name) {
  return worker_.Run([file = folder_ / name] {
    const Result<> removed = Checked(unlink(file.c_str()), "remove", file.native());
    return removed.FailedWith(ENOENT) ? absl::OkStatus() : BackendStatus(removed);
  });
}

Task<absl::StatusOr<std::string>> Ledger::Get(const std::string& name) {
  return worker_.Run([file = folder_ / name] {
    Result<std::string> value = ReadSmallFile(AT_FDCWD, file);
    if (value.FailedWith(ENOENT)) value = std::string();
    return BackendStatusOr(std::move(value));
  });
}

Task<absl::StatusOr<std::map<std::string, std::string>>> Ledger::Read() {
  return worker_.Run([folder = folder_] { return BackendStatusOr(ReadEntries(folder)); });
}

}  // namespace sandboxd::hosted
