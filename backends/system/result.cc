#include "backends/system/result.h"

#include <cerrno>
#include <system_error>

#include "base/text.h"

namespace sandboxd {
namespace {

Reason ReasonForErrno(int error_number) {
  switch (error_number) {
    case ENOENT:
      return Reason::kFileNotFound;
    case EEXIST:
      return Reason::kFileExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Reason::kFileAccessDenied;
    case ENOTDIR:
      return Reason::kNotADirectory;
    case EISDIR:
      return Reason::kIsADirectory;
    case ENOTEMPTY:
      return Reason::kDirectoryNotEmpty;
    case ENOSPC:
    case EDQUOT:
      return Reason::kNoSpace;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Reason::kLimitReached;
    default:
      return Reason::kFileOperationFailed;
  }
}

}  // namespace

Failure SystemFailure(std::string_view action, std::string_view operand) {
  return SystemFailure(errno, action, operand);
}

Failure SystemFailure(int error_number, std::string_view action, std::string_view operand) {
  std::string message(action);
  if (!operand.empty()) message += ' ' + Quoted(operand);
  message += ": " + std::generic_category().message(error_number);
  return {ReasonForErrno(error_number), std::move(message), error_number};
}

}  // namespace sandboxd
