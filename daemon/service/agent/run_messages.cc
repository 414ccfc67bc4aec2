#include "daemon/service/agent/run_messages.h"

#include <string>
#include <variant>

#include "absl/strings/strip.h"
#include "base/text.h"
#include "daemon/agents/transcript.h"
#include "daemon/service/messages.h"
#include "sandboxd/v1/errors.pb.h"

namespace sandboxd {
namespace {

static_assert(Same(RunState::kFinished, v1::AGENT_RUN_STATE_FINISHED));
static_assert(Same(RunOutcome::kError, v1::AGENT_OUTCOME_ERROR));

// An event and its line must fit one message.
std::string EventText(std::string_view text) { return Abridged(text, kMaxEventLineBytes); }

void WriteAgentUsage(const AgentUsage& usage, v1::AgentUsage& message) {
  message.set_input_tokens(usage.input_tokens);
  message.set_cached_input_tokens(usage.cached_input_tokens);
  message.set_output_tokens(usage.output_tokens);
  message.set_cost_usd(usage.cost_usd);
}

struct EventWriter {
  void operator()(const std::monostate& /*other*/) const {}
  void operator()(const ConversationName& /*name*/) const {}
  void operator()(const AgentMessage& said) const {
    to.mutable_message()->set_text(EventText(said.text));
    to.mutable_message()->set_partial(said.partial);
  }
  void operator()(const AgentToolCall& call) const {
    to.mutable_tool_call()->set_id(EventText(call.id));
    to.mutable_tool_call()->set_tool(EventText(call.tool));
    to.mutable_tool_call()->set_input(EventText(call.input));
  }
  void operator()(const AgentToolResult& result) const {
    to.mutable_tool_result()->set_id(EventText(result.id));
    to.mutable_tool_result()->set_output(EventText(result.output));
    to.mutable_tool_result()->set_failed(result.failed);
    to.mutable_tool_result()->set_refused(result.refused);
  }
  void operator()(const AgentUsage& usage) const { WriteAgentUsage(usage, *to.mutable_usage()); }
  void operator()(const AgentError& error) const {
    to.mutable_error()->set_message(EventText(error.message));
    to.mutable_error()->set_fatal(error.fatal);
  }
  void operator()(const AgentLog& log) const { to.set_log(EventText(log.text)); }

  v1::AgentEvent& to;
};

void WriteVerification(const Verification& verification, v1::Verification& message) {
  message.set_passed(verification.passed);
  message.set_forked(verification.forked);
  for (const VerificationStep& step : verification.steps) {
    v1::VerificationStep& written = *message.add_steps();
    written.set_command(step.command);
    written.set_exit_code(step.exit_code);
    written.set_timed_out(step.timed_out);
    written.set_output(step.output);
    WriteDuration(step.duration, *written.mutable_duration());
  }
}

}  // namespace

void WriteAgent(const RegisteredAgent& agent, v1::Agent& message) {
  const AgentTraits& traits = agent.backend->traits();
  message.set_id(agent.id);
  message.set_kind(traits.id);
  for (const AgentFeature feature : traits.features) {
    message.add_features(static_cast<v1::AgentFeature>(feature));
  }
  message.set_program(agent.program);
  message.set_model(agent.model);
  message.set_install_hint(agent.InstallHint());
  for (const ModelApi& api : traits.apis) {
    v1::ModelApi& written = *message.add_apis();
    written.set_provider(api.provider);
    written.set_host(api.host);
    written.set_key_variable(api.key_variable);
    written.set_key_header(api.key_header);
  }
}

void WriteLaunch(const AgentLaunch& launch, v1::AgentLaunch& message) {
  for (const AgentFile& file : launch.files) {
    v1::AgentFile& written = *message.add_files();
    written.set_path(file.path);
    written.set_content(file.content);
    written.set_merge(static_cast<v1::AgentFileMerge>(file.merge));
    written.set_executable(file.executable);
  }
  const AgentCommand& command = launch.command;
  message.mutable_argv()->Assign(command.argv.begin(), command.argv.end());
  message.mutable_environment()->insert(command.environment.begin(), command.environment.end());
  message.set_stdin(command.input);
  message.set_event_format(static_cast<v1::AgentEventFormat>(launch.format));
}

void WriteAgentEvent(const AgentEvent& event, std::string_view raw, v1::AgentEvent& message) {
  std::visit(EventWriter{message}, event);
  message.set_raw(raw);
}

void WriteRun(const RunRecord& record, v1::AgentRun& message) {
  message.set_id(record.id);
  message.set_sandbox_id(record.sandbox_id);
  message.set_agent_id(record.agent_id);
  message.set_name(record.name);
  message.set_state(static_cast<v1::AgentRunState>(record.state));
  WriteTime(record.start_time, *message.mutable_start_time());
  if (record.state == RunState::kFinished) WriteTime(record.end_time, *message.mutable_end_time());
  if (record.agent_started) message.set_exec_id(record.key);
  message.set_working_directory(record.directory);
  message.mutable_warnings()->Assign(record.warnings.begin(), record.warnings.end());
}

void WriteResult(const RunRecord& record, v1::AgentResult& message) {
  message.set_outcome(static_cast<v1::AgentOutcome>(record.outcome.value_or(RunOutcome::kError)));
  message.set_message(ToUtf8(record.message));
  if (record.error_reason != 0) {
    message.set_error_reason(absl::StripPrefix(
        v1::ErrorReason_Name(static_cast<v1::ErrorReason>(record.error_reason)), "ERROR_REASON_"));
  }
  if (record.exit_code) message.set_exit_code(*record.exit_code);
  message.set_final_message(record.tally.final_message);
  if (record.diff) {
    message.set_diff_size_bytes(record.diff->size);
    message.set_diff_path(record.diff->path);
  }
  for (const KeptFile& file : record.artifacts) {
    v1::AgentArtifact& artifact = *message.add_artifacts();
    artifact.set_path(ToUtf8(file.path));
    if (artifact.path() != file.path) artifact.set_raw_path(file.path);
    artifact.set_size_bytes(file.size);
  }
  WriteAgentUsage(record.tally.usage, *message.mutable_usage());
  for (const RefusedToolCall& call : record.tally.refused) {
    v1::RefusedToolCall& written = *message.add_refused_tool_calls();
    written.set_tool(call.tool);
    written.set_input(call.input);
    written.set_message(call.message);
  }
  if (record.verification) WriteVerification(*record.verification, *message.mutable_verification());
  message.set_conversation_id(record.tally.conversation_id);
  message.set_malformed_events(record.tally.malformed);
}

}  // namespace sandboxd
