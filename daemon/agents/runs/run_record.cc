#include "daemon/agents/runs/run_record.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "daemon/agents/documents.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr int kRunDocumentVersion = 1;
constexpr size_t kMaxWarnings = 32;
constexpr size_t kMaxWarningBytes = 1024;
constexpr size_t kMaxMessageBytes = 4096;

// The stored name of each member. `f` is given each name with its member.
#define FIELD(name) f(#name, x.name)
void Fields(Caller& x, auto f) { FIELD(name), FIELD(accountable), FIELD(tenant), FIELD(roles); }
void Fields(AgentUsage& x, auto f) {
  FIELD(input_tokens), FIELD(cached_input_tokens), FIELD(output_tokens), FIELD(cost_usd);
}
void Fields(Dialect& x, auto f) { FIELD(format), FIELD(counted_before); }
void Fields(Aftermath& x, auto f) { FIELD(verify), FIELD(verify_timeout), FIELD(artifacts); }
void Fields(PlacedFile& x, auto f) { FIELD(path), FIELD(merge), FIELD(existed), FIELD(sha256); }
void Fields(KeptFile& x, auto f) { FIELD(path), FIELD(size), FIELD(sha256); }
void Fields(EgressRule& x, auto f) {
  FIELD(effect), FIELD(name), FIELD(hosts), FIELD(presets), FIELD(methods), FIELD(paths);
}
void Fields(NetworkPolicy& x, auto f) { FIELD(mode), FIELD(rules); }
void Fields(RefusedToolCall& x, auto f) { FIELD(tool), FIELD(input), FIELD(message); }
void Fields(Tally& x, auto f) {
  FIELD(final_message), FIELD(conversation_id), FIELD(usage), FIELD(refused), FIELD(malformed);
}
void Fields(VerificationStep& x, auto f) {
  FIELD(command), FIELD(exit_code), FIELD(timed_out), FIELD(output), FIELD(duration);
}
void Fields(Verification& x, auto f) { FIELD(passed), FIELD(forked), FIELD(steps); }
void Fields(RunRecord& x, auto f) {
  FIELD(id), FIELD(fingerprint), FIELD(key), FIELD(sandbox_id), FIELD(caller), FIELD(agent_id);
  FIELD(name), FIELD(program), FIELD(dialect), FIELD(timeout), FIELD(aftermath);
  FIELD(has_output_schema), FIELD(state), FIELD(cancelled), FIELD(agent_started), FIELD(start_time),
      FIELD(end_time);
  FIELD(warnings), FIELD(directory), FIELD(state_folder), FIELD(base_tree), FIELD(origin_tree);
  FIELD(placed), FIELD(made_directories), FIELD(may_have_fork), FIELD(cut_network);
  FIELD(outcome), FIELD(message), FIELD(error_reason), FIELD(exit_code), FIELD(tally);
  FIELD(diff), FIELD(artifacts), FIELD(verification);
}
#undef FIELD

template <typename T>
Tree ToTree(T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return IsUtf8(value) ? Tree(value) : Tree{{"base64", absl::Base64Escape(value)}};
  } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, std::set<Role>>) {
    return value;
  } else if constexpr (std::is_same_v<T, std::chrono::nanoseconds>) {
    return value.count();
  } else if constexpr (std::is_same_v<T, Time>) {
    return std::chrono::nanoseconds(value.time_since_epoch()).count();
  } else if constexpr (requires { value.has_value(); }) {
    return value ? ToTree(*value) : Tree();
  } else if constexpr (requires { value.emplace_back(); }) {
    Tree list = Tree::array();
    for (auto& item : value) list.push_back(ToTree(item));
    return list;
  } else {
    Tree object;
    Fields(value, [&](const char* name, auto& member) { object[name] = ToTree(member); });
    return object;
  }
}

// Throws Tree::exception.
template <typename T>
void FromTree(const Tree& tree, T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (!tree.is_object() || !absl::Base64Unescape(TextOf(tree.at("base64")), &value)) {
      tree.get_to(value);
    }
  } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, std::set<Role>>) {
    tree.get_to(value);
  } else if constexpr (std::is_same_v<T, std::chrono::nanoseconds>) {
    value = std::chrono::nanoseconds(tree.get<int64_t>());
  } else if constexpr (std::is_same_v<T, Time>) {
    value = Time(std::chrono::nanoseconds(tree.get<int64_t>()));
  } else if constexpr (requires { value.has_value(); }) {
    if (!tree.is_null()) FromTree(tree, value.emplace());
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Tree& item : tree) FromTree(item, value.emplace_back());
  } else {
    Fields(value, [&](const char* name, auto& member) { FromTree(tree.at(name), member); });
  }
}

}  // namespace

void RunRecord::End(RunOutcome how, std::string why) {
  if (outcome) return;
  outcome = how;
  message = why.size() > kMaxMessageBytes ? Abridged(why, kMaxMessageBytes) : std::move(why);
}

void RunRecord::Fail(const absl::Status& cause) {
  if (outcome) {
    Warn(cause.message());
    return;
  }
  error_reason = static_cast<uint8_t>(ReasonOf(cause).value_or(Reason::kInternal));
  End(RunOutcome::kError, ToUtf8(cause.message()));
}

void RunRecord::Warn(std::string_view warning) {
  std::string text = Abridged(warning, kMaxWarningBytes);
  if (warnings.size() < kMaxWarnings && text != message &&
      std::ranges::count(warnings, text) == 0) {
    warnings.push_back(std::move(text));
  }
}

Document RunDocument(const RunRecord& record) {
  RunRecord copy = record;
  Tree tree = ToTree(copy);
  tree["version"] = kRunDocumentVersion;
  return {kAgentRunDocument, record.key, JsonLine(tree)};
}

absl::StatusOr<RunRecord> ReadRunDocument(const Document& document) {
  try {
    const Tree tree = Tree::parse(document.record);
    if (tree.at("version") != kRunDocumentVersion) {
      return absl::FailedPreconditionError(
          "a newer sandboxd wrote an agent_run in the database; upgrade this one");
    }
    RunRecord record;
    FromTree(tree, record);
    return record;
  } catch (const Tree::exception& error) {
    return absl::DataLossError(
        absl::StrCat("an agent_run in the database is corrupt (JSON error ", error.id, ")"));
  }
}

}  // namespace sandboxd
