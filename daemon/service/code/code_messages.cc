#include "daemon/service/code/code_messages.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/code/kernel_command.h"
#include "daemon/core/random_id.h"
#include "daemon/service/messages.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

static_assert(Same(Language::kPython, v1::LANGUAGE_PYTHON));
static_assert(Same(Language::kJavaScript, v1::LANGUAGE_JAVASCRIPT));
static_assert(Same(CellOutcome::kSucceeded, v1::CELL_OUTCOME_SUCCEEDED));
static_assert(Same(CellOutcome::kFailed, v1::CELL_OUTCOME_FAILED));
static_assert(Same(CellOutcome::kInterrupted, v1::CELL_OUTCOME_INTERRUPTED));
static_assert(Same(CellOutcome::kTimedOut, v1::CELL_OUTCOME_TIMED_OUT));
static_assert(Same(CellOutcome::kStuck, v1::CELL_OUTCOME_STUCK));

constexpr std::string_view kContextIdPrefix = "cx-";
constexpr std::string_view kCellIdPrefix = "ce-";
constexpr size_t kMaxSourceBytes = size_t{1} << 20U;
constexpr uint64_t kUsualCellOutputBytes = uint64_t{7} << 19U;  // 3.5 MiB
constexpr uint64_t kMostCellOutputBytes = uint64_t{64} << 20U;

std::string TagOf(const google::protobuf::Message& request) {
  static_assert(kTagLength == 16);
  return absl::StrCat(absl::Hex(Fingerprint(request), absl::kZeroPad16));
}

absl::StatusOr<std::optional<Language>> ReadLanguage(v1::Language language) {
  return ReadEnum<Language>("language", language, v1::Language_IsValid);
}

}  // namespace

absl::Status CheckContextId(const std::string& id) {
  if (!id.empty() && CheckRequestId(id).ok()) return absl::OkStatus();
  return InvalidField("context_id", Quoted(id),
                      " must have 1 to 64 characters, each a letter, a digit or one of ._-");
}

absl::StatusOr<ContextChoice> ReadContextChoice(const std::string& id, v1::Language language) {
  ContextChoice choice = {.id = id};
  ASSIGN_OR_RETURN(choice.language, ReadLanguage(language));
  if (id.empty()) choice.id = NameOf(choice.language.value_or(Language::kPython));
  RETURN_IF_ERROR(CheckContextId(choice.id));
  return choice;
}

absl::StatusOr<ContextSpec> ReadContextSpec(v1::CreateContextRequest request) {
  RETURN_IF_ERROR(CheckRequestId(request.request_id()));
  if (LanguageOfDefault(request.request_id())) {
    return InvalidField("request_id", Quoted(request.request_id()),
                        " is the id of a default context, which its first cell starts");
  }
  RETURN_IF_ERROR(CheckUser("user", request.user()));
  RETURN_IF_ERROR(CheckOptionalPath("working_directory", request.working_directory()));
  const Environment environment(request.environment().begin(), request.environment().end());
  RETURN_IF_ERROR(CheckArgumentsAndEnvironment("", {}, "environment", environment));
  for (const std::string_view own : {kKernelVariable, kAdapterVariable}) {
    if (!environment.contains(std::string(own))) continue;
    return InvalidField("environment", "must not set ", own, ", which sandboxd uses");
  }
  ASSIGN_OR_RETURN(const std::optional<Language> language, ReadLanguage(request.language()));
  request.clear_sandbox_id();  // A retry may use the id or the name.
  return ContextSpec{
      .id = request.request_id().empty() ? RandomId(kContextIdPrefix) : request.request_id(),
      .language = language.value_or(Language::kPython),
      .user = request.user(),
      .working_directory = request.working_directory(),
      .fingerprint = TagOf(request)};
}

absl::StatusOr<CellRequest> ReadCell(const std::string& request_id, const ContextChoice& context,
                                     v1::Code code) {
  RETURN_IF_ERROR(CheckRequestId(request_id));
  if (code.source().size() > kMaxSourceBytes) {
    return InvalidField("code.source", "has ", code.source().size(), " bytes, and the most is ",
                        FormatSize(kMaxSourceBytes), "; put data in a file");
  }
  if (code.max_output_bytes() > kMostCellOutputBytes) {
    return InvalidField("code.max_output_bytes", "may be at most ",
                        FormatSize(kMostCellOutputBytes));
  }
  CellRequest cell = {.id = request_id.empty() ? RandomId(kCellIdPrefix) : request_id,
                      .language = context.language,
                      .max_output_bytes = code.max_output_bytes() == 0 ? kUsualCellOutputBytes
                                                                       : code.max_output_bytes()};
  ASSIGN_OR_RETURN(cell.timeout, ReadDuration("code.timeout", code.timeout()));
  // Kernels keep tags across upgrades, so what goes into one must never change.
  v1::RunCellRequest canonical;
  canonical.set_request_id(cell.id);
  code.set_context_id(context.id);
  code.clear_language();
  *canonical.mutable_code() = std::move(code);
  cell.tag = TagOf(canonical);
  cell.source = std::move(*canonical.mutable_code()->mutable_source());
  return cell;
}

void WriteContext(const ContextInfo& info, const Placement& placement, v1::Context& message) {
  const ContextSpec& spec = info.spec;
  const std::string& asked = spec.working_directory;
  message.set_id(ToUtf8(spec.id));
  message.set_language(static_cast<v1::Language>(spec.language));
  message.set_user(ToUtf8(spec.user.empty() ? placement.user : spec.user));
  message.set_working_directory(
      ToUtf8(asked.starts_with('/')
                 ? asked
                 : absl::StrCat(placement.working_directory, asked.empty() ? "" : "/", asked)));
  WriteTime(info.create_time, *message.mutable_create_time());
  message.set_ended(info.ending.has_value());
  message.set_end_message(info.ending.value_or(""));
}

void WriteCell(const Cell& cell, const std::string& context_id, v1::Cell& message) {
  const Reply& reply = cell.reply();
  message.set_id(cell.request().id);
  message.set_context_id(context_id);
  message.set_number(cell.number());
  message.set_outcome(static_cast<v1::CellOutcome>(cell.outcome()));
  message.set_message(cell.message());
  if (reply.Has("error")) {
    v1::CellError& error = *message.mutable_error();
    error.set_name(reply.Field("error", "name"));
    error.set_message(reply.Field("error", "message"));
    error.set_traceback(reply.Field("error", "traceback"));
  }
  WriteDuration(cell.duration(), *message.mutable_duration());
  message.set_stdout_dropped_bytes(reply.out().dropped_bytes);
  message.set_stderr_dropped_bytes(reply.err().dropped_bytes);
  message.set_results_dropped_bytes(reply.results_dropped_bytes());
}

void WriteRichResult(const RichResult& result, v1::RichResult& message) {
  message.set_is_value(result.is_value);
  message.set_text(result.text);
  message.mutable_data()->insert(result.data.begin(), result.data.end());
}

}  // namespace sandboxd
