#include "daemon/manifest/step_runner.h"

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/core/outcome_text.h"
#include "daemon/core/private_detail.h"
#include "daemon/core/random_id.h"
#include "daemon/manifest/git.h"

namespace sandboxd {
namespace {

// With the name of the step, it fits in an error's message.
constexpr size_t kTailBytes = 800;
constexpr size_t kMaxCauseBytes = 256;
// The sandbox times a command itself, but is not trusted to.
constexpr std::chrono::seconds kWaitForKill{30};

Task<absl::StatusOr<std::optional<std::string>>> NextChunk(std::string_view* rest) {
  if (rest->empty()) co_return std::nullopt;
  std::string chunk(rest->substr(0, kFileChunkBytes));
  rest->remove_prefix(chunk.size());
  co_return chunk;
}

Task<absl::Status> KeepTail(std::string* tail, ExecEvent event) {
  if (const auto* const output = std::get_if<Output>(&event)) *tail += output->data;
  if (tail->size() > kTailBytes) tail->replace(0, tail->size() - kTailBytes, "...");
  co_return absl::OkStatus();
}

// An error's message is one line.
std::string AsOneLine(std::string_view output) {
  return absl::StrJoin(absl::StrSplit(output, absl::ByAnyChar("\r\n"), absl::SkipWhitespace()),
                       " | ", [](std::string* line, std::string_view part) {
                         absl::StrAppend(line, absl::StripAsciiWhitespace(part));
                       });
}

void RecordExecEnd(AuditedAction& action, const std::string& exec_id,
                   const absl::StatusOr<ExecInfo>& info) {
  Details details = info.ok() ? DescribeEnd(*info) : Details();
  details.emplace(details.begin(), "exec_id", exec_id);
  if (!info.ok()) {
    action.Finish(info.status(), std::move(details));
    return;
  }
  const bool ran = info->result->outcome != Outcome::kFailedToStart;
  action.Finish(ran ? kSucceeded : kFailed, std::move(details));
}

absl::Status Overdue(std::chrono::nanoseconds timeout) {
  return Error(Reason::kManifestFailed, "it timed out after ", FormatDuration(timeout));
}

}  // namespace

StepRunner::StepRunner(const ManifestStep& step, const Site& site, const Caller& caller,
                       ActionGate& gate, Uploads& uploads)
    : step_(step),
      site_(site),
      scene_{.caller = caller,
             .sandbox = site.facts,
             .policy = site.policy,
             .placement = site.sandbox.placement()},
      gate_(gate),
      uploads_(uploads) {}

Task<absl::Status> StepRunner::Run() {
  site_.last_refusal.clear();
  return std::visit([this](const auto& work) { return Do(work); }, step_.work);
}

template <typename Result>
Task<absl::Status> StepRunner::InTime(Task<Result> change) const {
  const IfFinished<Result> result = co_await WithTimeout(step_.timeout, std::move(change));
  if (!result) co_return Overdue(step_.timeout);
  CO_RETURN_IF_ERROR(*result);
  co_return absl::OkStatus();
}

GatedFiles StepRunner::FilesAt(const std::string& path) const {
  return {gate_, scene_, site_.sandbox.files(), {.path = path, .user = step_.target.user}};
}

Task<absl::Status> StepRunner::Do(const FileStep& file) {
  std::string_view rest;
  if (file.content) rest = *file.content;
  const Source<std::string> contents =
      file.content ? std::bind_front(NextChunk, &rest) : uploads_.OpenFile();
  GatedFiles files = FilesAt(step_.target.path);
  co_return co_await InTime(files.Write(file.mode, contents));
}

Task<absl::Status> StepRunner::Do(const DirectoryStep& directory) {
  MakeDirectoryOptions options = {.parents = true};
  if (directory.mode) options.mode = *directory.mode;
  GatedFiles files = FilesAt(step_.target.path);
  co_return co_await InTime(files.MakeDirectory(options));
}

Task<absl::Status> StepRunner::Do(const TreeStep& /*tree*/) {
  const Source<TreeItem> items = uploads_.OpenTree();
  GatedFiles files = FilesAt(step_.target.path);
  co_return co_await InTime(files.WriteTree(items));
}

Task<absl::Status> StepRunner::Do(const GitStep& git) {
  const ClonePlan plan = PlanClone(git, step_.target.path);
  for (const GitCommand& command : plan.commands) {
    const CommandStep what = {.argv = command.argv, .environment = GitEnvironment()};
    CO_ASSIGN_OR_RETURN(const Finished finished, co_await Execute(what, command.directory));
    CO_RETURN_IF_ERROR(Judge(finished, "git", HintFor(git, finished.result)));
  }
  if (plan.scratch.empty()) co_return absl::OkStatus();
  const RemoveOptions options = {.recursive = true, .allow_missing = true};
  GatedFiles files = FilesAt(plan.scratch);
  co_return co_await InTime(files.Remove(options));
}

Task<absl::Status> StepRunner::Do(const CommandStep& command) {
  CO_ASSIGN_OR_RETURN(const Finished finished, co_await Execute(command, step_.target.path));
  co_return Judge(finished, "it");
}

Task<absl::StatusOr<StepRunner::Finished>> StepRunner::Execute(const CommandStep& what,
                                                               const std::string& directory) {
  const Command command = {.id = RandomId(kExecIdPrefix),
                           .argv = what.argv,
                           .user = step_.target.user,
                           .working_directory = directory,
                           .environment = what.environment,
                           .timeout = step_.timeout};
  CO_ASSIGN_OR_RETURN(AuditedAction action, co_await gate_.AdmitExec(scene_, command));
  std::string tail;
  const Sink<ExecEvent> reader = std::bind_front(KeepTail, &tail);
  auto answer = co_await WithTimeout(step_.timeout + kWaitForKill,
                                     site_.sandbox.processes().StartAttached(command, reader));
  const absl::StatusOr<ExecInfo> info = std::move(answer).value_or(Overdue(step_.timeout));
  RecordExecEnd(action, command.id, info);
  CO_RETURN_IF_ERROR(info);
  co_return Finished{.result = *info->result, .tail = std::move(tail)};
}

absl::Status StepRunner::Judge(const Finished& finished, std::string_view subject,
                               std::string_view hint) const {
  if (ShellStatus(finished.result) == 0) return absl::OkStatus();
  std::string message = absl::StrCat(subject, " ", DescribeOutcome(finished.result));
  if (finished.result.outcome == Outcome::kTimedOut) {
    absl::StrAppend(&message, " after ", FormatDuration(step_.timeout));
  }
  if (!site_.last_refusal.empty()) {
    absl::StrAppend(&message, "; the daemon ", site_.last_refusal.substr(0, kMaxCauseBytes));
  } else if (!hint.empty()) {
    absl::StrAppend(&message, "; ", hint);
  }
  const std::string output = AsOneLine(finished.tail);
  return WithPrivateDetail(Error(Reason::kManifestFailed, message),
                           output.empty() ? "" : "; its output: " + output);
}

std::string StepRunner::HintFor(const GitStep& git, const ExecResult& result) const {
  if (result.start_failure == StartFailure::kNotFound) {
    return "git is not installed in the sandbox, so upload a local checkout instead";
  }
  const bool local = git.url.starts_with("file://") || git.url.find(':') >= git.url.find('/');
  if (!local && site_.network == NetworkMode::kNone) {
    return "the sandbox has no network, so allow the repository's host";
  }
  if (git.depth != 0 && MayBeShortCommit(git.ref)) return "with a depth, give a commit in full";
  return "";
}

}  // namespace sandboxd
