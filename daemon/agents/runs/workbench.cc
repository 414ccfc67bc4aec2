#include "daemon/agents/runs/workbench.h"

#include <csignal>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/core/outcome_text.h"
#include "daemon/policy/gated_files.h"
#include "daemon/policy/sha256.h"
#include "daemon/service/scene.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxCapturedBytes = size_t{16} << 10U;
constexpr size_t kMaxQuotedOutputBytes = 800;
// The sandbox times a command itself, but is not trusted to.
constexpr std::chrono::seconds kGraceForKill{30};
constexpr int kAttemptsOutOfReach = 120;
constexpr std::chrono::seconds kPauseOutOfReach{1};

Task<absl::Status> KeepOutput(Captured* captured, ExecEvent event) {
  const auto* const output = std::get_if<Output>(&event);
  if (output == nullptr) co_return absl::OkStatus();
  if (output->stream == OutputStream::kStdout) {
    captured->out += output->data.substr(0, kMaxCapturedBytes - captured->out.size());
  }
  std::string& tail = captured->tail += output->data;
  if (tail.size() > kMaxCapturedBytes) tail.erase(0, tail.size() - kMaxCapturedBytes);
  co_return absl::OkStatus();
}

struct Progress {
  bool started = false;
  OutputOffsets offsets;
};

Task<absl::Status> TrackProgress(Progress* progress, const Sink<ExecEvent>* reader,
                                 ExecEvent event) {
  progress->started = true;
  if (const auto* const output = std::get_if<Output>(&event)) {
    OutputOffsets& offsets = progress->offsets;
    (output->stream == OutputStream::kStdout ? offsets.stdout_offset : offsets.stderr_offset) =
        output->offset + output->data.size();
  }
  return (*reader)(std::move(event));
}

Task<absl::Status> KeepContents(std::string* contents, const std::string* path, size_t max_bytes,
                                FileItem item) {
  if (const auto* const piece = std::get_if<std::string>(&item)) *contents += *piece;
  if (contents->size() <= max_bytes) co_return absl::OkStatus();
  co_return Error(Reason::kLimitReached, Quoted(*path), " is larger than ", FormatSize(max_bytes));
}

Task<absl::StatusOr<std::optional<std::string>>> TakeChunk(std::string_view* rest) {
  if (rest->empty()) co_return std::nullopt;
  std::string chunk(rest->substr(0, kFileChunkBytes));
  rest->remove_prefix(chunk.size());
  co_return chunk;
}

Task<absl::Status> WriteThrough(GatedFiles files, std::string_view content,
                                std::optional<uint32_t> mode) {
  const Source<std::string> chunks = std::bind_front(TakeChunk, &content);
  co_return (co_await files.Write(mode, chunks)).status();
}

Task<absl::Status> MakeDirectoryThrough(GatedFiles files) {
  co_return co_await files.MakeDirectory({.parents = true});
}

Task<absl::Status> RemoveThrough(GatedFiles files) {
  co_return co_await files.Remove({.allow_missing = true});
}

}  // namespace

std::string Captured::Failure() const {
  std::string_view output = absl::StripAsciiWhitespace(tail);
  output.remove_prefix(output.size() - std::min(output.size(), kMaxQuotedOutputBytes));
  return absl::StrCat(DescribeOutcome(*info.result), output.empty() ? "" : ": ", Printable(output));
}

std::string Sha256Of(std::string_view bytes) {
  Sha256Hasher hash;
  hash.Add(bytes);
  return hash.Finish();
}

Task<absl::StatusOr<MaybeFile>> ReadWhole(const SandboxUse& use, std::string path,
                                          size_t max_bytes) {
  std::string contents;
  const Sink<FileItem> reader = std::bind_front(KeepContents, &contents, &path, max_bytes);
  const FileRef file = {.path = path};
  const absl::Status read = co_await use.UnlessEnded(use.files().Read(file, {}, reader));
  if (ReasonOf(read) == Reason::kFileNotFound) co_return MaybeFile();
  CO_RETURN_IF_ERROR(read);
  co_return MaybeFile(std::move(contents));
}

template <typename Attempt>
auto Workbench::Patiently(Attempt attempt) -> decltype(attempt()) {
  for (int attempts = 1;; ++attempts) {
    auto result = co_await use_.UnlessEnded(attempt());
    if (result.ok() || attempts == kAttemptsOutOfReach ||
        ReasonOf(status_macros_internal::ErrorOf(result)) != Reason::kSandboxUnreachable) {
      co_return result;
    }
    co_await Sleep(kPauseOutOfReach);
  }
}

Task<absl::StatusOr<ExecInfo>> Workbench::Execute(Command command, Sink<ExecEvent> reader) {
  last_command_ = command.id;
  const std::chrono::nanoseconds timeout = command.timeout;
  CO_ASSIGN_OR_RETURN(ExecTrail::Ticket ticket, co_await Patiently([&] {
                        return trail_.Admit(caller_, use_, command, true);
                      }));
  absl::StatusOr<ExecInfo> info =
      co_await ReadToEnd(command.id, &command, timeout, std::move(reader));
  ticket.Report(info);
  co_return info;
}

Task<absl::StatusOr<Captured>> Workbench::Capture(Command command) {
  Captured captured;
  const Sink<ExecEvent> reader = std::bind_front(KeepOutput, &captured);
  CO_ASSIGN_OR_RETURN(captured.info, co_await Execute(std::move(command), reader));
  co_return captured;
}

Task<absl::StatusOr<ExecInfo>> Workbench::Follow(std::string id, std::chrono::nanoseconds timeout,
                                                 Sink<ExecEvent> reader) {
  last_command_ = id;
  return ReadToEnd(std::move(id), nullptr, timeout, std::move(reader));
}

Task<absl::StatusOr<ExecInfo>> Workbench::ReadToEnd(std::string id, const Command* command,
                                                    std::chrono::nanoseconds timeout,
                                                    Sink<ExecEvent> reader) {
  Progress progress;
  const Sink<ExecEvent> tracked = std::bind_front(TrackProgress, &progress, &reader);
  auto info = co_await Until(use_.GiveTime(timeout + kGraceForKill), Patiently([&] {
                               return command != nullptr && !progress.started
                                          ? use_.processes().StartAttached(*command, tracked)
                                          : use_.processes().Attach(id, progress.offsets, tracked);
                             }));
  if (info && (!info->ok() || (*info)->result)) co_return *std::move(info);
  co_return Error(Reason::kSandboxUnreachable, "the sandbox did not end a command after ",
                  FormatDuration(timeout));
}

Task<absl::Status> Workbench::Kill(std::string id) {
  constexpr SignalOptions kKill = {.signal = SIGKILL, .whole_tree = true};
  CO_RETURN_IF_ERROR(parts_.gate.AdmitSignal(SceneOf(caller_, use_), id, kKill));
  const auto killed = co_await Until(use_.GiveTime(kGraceForKill),
                                     Patiently([&] { return use_.processes().Signal(id, kKill); }));
  if (!killed) co_return Error(Reason::kSandboxUnreachable, "the sandbox did not kill a command");
  co_return ReasonOf(*killed) == Reason::kExecNotFound ? absl::OkStatus() : *killed;
}

Task<absl::StatusOr<std::optional<FileInfo>>> Workbench::Stat(std::string path) {
  absl::StatusOr<FileInfo> info =
      co_await Patiently([&] { return use_.files().Stat({.path = path}, false); });
  if (ReasonOf(info.status()) == Reason::kFileNotFound) co_return std::nullopt;
  CO_RETURN_IF_ERROR(info);
  co_return *std::move(info);
}

Task<absl::StatusOr<DirectoryPage>> Workbench::List(std::string path, DirectoryQuery query) {
  co_return co_await Patiently([&] { return use_.files().List({.path = path}, query); });
}

Task<absl::StatusOr<MaybeFile>> Workbench::Read(std::string path, size_t max_bytes) {
  co_return co_await Patiently([&] { return ReadWhole(use_, path, max_bytes); });
}

Task<absl::Status> Workbench::Write(std::string path, std::string_view content,
                                    std::optional<uint32_t> mode) {
  co_return co_await Patiently([&] { return WriteThrough(FilesAt(path), content, mode); });
}

Task<absl::Status> Workbench::MakeDirectory(std::string path) {
  co_return co_await Patiently([&] { return MakeDirectoryThrough(FilesAt(path)); });
}

Task<absl::Status> Workbench::Remove(std::string path) {
  co_return co_await Patiently([&] { return RemoveThrough(FilesAt(path)); });
}

GatedFiles Workbench::FilesAt(const std::string& path) const {
  return {parts_.gate, SceneOf(caller_, use_), use_.files(), {.path = path}};
}

}  // namespace sandboxd
