#include "clients/cli/code_commands.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "clients/cli/cells.h"
#include "clients/cli/hold_notices.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "clients/cli/table.h"
#include "clients/cli/text_argument.h"
#include "clients/cpp/code.h"
#include "clients/cpp/durations.h"

namespace sandboxd::cli {
namespace {

constexpr auto kImageExtensions = std::to_array<std::pair<const char*, std::string_view>>({
    {"image/png", "png"},
    {"image/jpeg", "jpg"},
    {"image/gif", "gif"},
    {"image/webp", "webp"},
    {"image/svg+xml", "svg"},
});

// Saves a cell's images as 1.png, 2.png and so on, passing over the names that are taken.
class ImageFolder {
 public:
  // With no path, images are only counted.
  explicit ImageFolder(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status Make() const {
    std::error_code error;
    if (!path_.empty()) std::filesystem::create_directories(path_, error);
    return absl::ErrnoToStatus(error.value(), "cannot make the folder " + Quoted(path_.native()));
  }

  absl::Status Add(const v1::RichResult& result) {
    for (const auto& [type, extension] : kImageExtensions) {
      const auto image = result.data().find(type);
      if (image == result.data().end()) continue;
      if (!path_.empty()) return Save(image->second, extension);
      ++unsaved_;
      break;
    }
    return absl::OkStatus();
  }

  int unsaved() const { return unsaved_; }

 private:
  absl::Status Save(std::string_view image, std::string_view extension) {
    while (true) {
      const std::string path = path_ / absl::StrCat(++number_, ".", extension);
      const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
      if (!file.valid() && errno == EEXIST) continue;
      if (!file.valid()) return FileError("create", path);
      RETURN_IF_ERROR(WriteAll(file.get(), image));
      Warn("saved " + path);
      return absl::OkStatus();
    }
  }

  std::filesystem::path path_;
  int number_ = 0;
  int unsaved_ = 0;
};

absl::Status ReportCell(const v1::Cell& cell, const ImageFolder& images) {
  RETURN_IF_ERROR(WriteAll(STDERR_FILENO, cell.error().traceback()));
  const uint64_t dropped =
      cell.stdout_dropped_bytes() + cell.stderr_dropped_bytes() + cell.results_dropped_bytes();
  if (dropped > 0) {
    Warn(absl::StrCat(dropped, " bytes of output were dropped; --max-output raises the bound"));
  }
  if (images.unsaved() > 0) {
    Warn(absl::StrCat("images not shown: ", images.unsaved(), "; --images DIR saves them"));
  }
  if (!cell.message().empty()) Warn(cell.message());
  return absl::OkStatus();
}

int ExitCodeOfCell(const v1::Cell& cell) {
  switch (cell.outcome()) {
    case v1::CELL_OUTCOME_SUCCEEDED:
      return 0;
    case v1::CELL_OUTCOME_INTERRUPTED:
      return 128 + SIGINT;
    case v1::CELL_OUTCOME_TIMED_OUT:
    case v1::CELL_OUTCOME_STUCK:
      return 124;
    default:
      return 1;
  }
}

absl::Status CreateContext(const client::Client& client, const Arguments& arguments) {
  v1::CreateContextRequest request;
  request.set_request_id(arguments.name);
  request.set_language(FromWord<v1::Language>(arguments.code.language));
  request.set_user(arguments.user);
  request.set_working_directory(arguments.working_directory);
  request.mutable_environment()->insert(arguments.environment.begin(), arguments.environment.end());
  const HoldNotices notices(client, arguments.sandbox_id);
  ASSIGN_OR_RETURN(const v1::Context context,
                   client::Interpreter(client, arguments.sandbox_id).CreateContext(request));
  return arguments.json ? PrintJson(context) : Print(Printable(context.id()) + "\n");
}

absl::Status ListContexts(const client::Interpreter& interpreter, bool json) {
  ASSIGN_OR_RETURN(const v1::ListContextsResponse list, interpreter.ListContexts());
  if (json) return PrintJson(list);
  Table table = {{"ID", "LANGUAGE", "USER", "DIRECTORY", "STATE"}};
  for (const v1::Context& context : list.contexts()) {
    table.push_back({context.id(), Word(context.language()), context.user(),
                     context.working_directory(),
                     context.ended() ? "ended: " + context.end_message() : "running"});
  }
  return Print(FormatTable(std::move(table)));
}

}  // namespace

absl::StatusOr<int> RunCode(const client::Client& client, const Arguments& arguments,
                            const std::stop_token& stop) {
  v1::Code code;
  const std::string& source = arguments.argv.empty() ? arguments.code.source : arguments.argv[0];
  ASSIGN_OR_RETURN(*code.mutable_source(), ReadTextArgument(source, "the code", stop));
  code.set_context_id(arguments.code.context_id);
  code.set_language(FromWord<v1::Language>(arguments.code.language));
  code.set_max_output_bytes(arguments.code.max_output_bytes);
  if (arguments.timeout) {
    *code.mutable_timeout() = client::ToProto(absl::FromChrono(*arguments.timeout));
  }
  ImageFolder images(arguments.code.images_folder);
  RETURN_IF_ERROR(images.Make());
  const client::Interpreter interpreter(client.WithStop(stop), arguments.sandbox_id);
  HoldNotices notices(client, arguments.sandbox_id);
  notices.Answered();  // A cell may be quiet for long, so slowness says nothing.

  if (arguments.json) {
    ASSIGN_OR_RETURN(const v1::RunCellResponse response, interpreter.Run(std::move(code)));
    for (const v1::RichResult& result : response.results()) RETURN_IF_ERROR(images.Add(result));
    RETURN_IF_ERROR(PrintJson(response));
    return ExitCodeOfCell(response.cell());
  }
  const auto show = [&](const v1::StreamCellResponse& step) -> absl::Status {
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, step.stdout(), stop));
    RETURN_IF_ERROR(WriteAll(STDERR_FILENO, step.stderr(), stop));
    if (const std::string& text = step.result().text(); !text.empty()) {
      RETURN_IF_ERROR(
          WriteAll(STDOUT_FILENO, absl::StrCat(absl::StripSuffix(text, "\n"), "\n"), stop));
    }
    return images.Add(step.result());
  };
  ASSIGN_OR_RETURN(const v1::Cell cell, interpreter.Stream(std::move(code), show));
  RETURN_IF_ERROR(ReportCell(cell, images));
  return ExitCodeOfCell(cell);
}

absl::Status PerformContextCommand(const client::Client& client, const Arguments& arguments) {
  if (arguments.action == Action::kCreateContext) return CreateContext(client, arguments);
  const client::Interpreter interpreter(client, arguments.sandbox_id);
  if (arguments.action == Action::kListContexts) return ListContexts(interpreter, arguments.json);
  const std::string& id = arguments.code.context_id;
  if (arguments.action == Action::kRemoveContext) {
    ASSIGN_OR_RETURN(const bool existed, interpreter.DeleteContext(id));
    if (!existed) Warn(absl::StrCat("there was no context ", Quoted(id), " to delete"));
    return absl::OkStatus();
  }
  v1::InterruptCellRequest request;
  request.set_context_id(id);
  ASSIGN_OR_RETURN(const v1::InterruptCellResponse response, interpreter.Interrupt(request));
  if (!response.was_running()) Warn("no cell was running");
  if (!response.still_running()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the cell has not stopped; interrupt it again, or end it with `sandboxctl context rm`");
}

}  // namespace sandboxd::cli
