#ifndef CLIENTS_CLI_ARGUMENTS_H_
#define CLIENTS_CLI_ARGUMENTS_H_

#include <chrono>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace sandboxd::cli {

enum class Action : uint8_t {
  kNone,  // Help or the version was asked for.
  kRun,
  kCreate,
  kExec,
  kAttach,
  kCopy,
  kList,
  kGet,
  kRenew,
  kPause,
  kResume,
  kExport,
  kRemove,
  kUsage,
  kTop,
  kEvents,
  kListExecs,
  kKill,
  kCode,
  kCreateContext,
  kListContexts,
  kInterruptContext,
  kRemoveContext,
  kMcp,
  kRunAgent,  // From here to kListAgents, see IsAgentAction.
  kContinueAgent,
  kAttachAgent,
  kCancelAgent,
  kListAgentRuns,
  kListAgents,
  kBackends,
  kDoctor,
  kConformance,
  kNetwork,
  kForward,
  kWaitForPort,
  kExposePort,
  kListPorts,
  kClosePort,
  kPullImage,  // From here to kRemoveVolume, see IsStorageAction.
  kImportImage,
  kListImages,
  kRemoveImage,
  kPruneImages,
  kCreateSnapshot,
  kGetSnapshot,
  kListSnapshots,
  kRemoveSnapshot,
  kCreateVolume,
  kListVolumes,
  kRemoveVolume,
  kListApprovals,
  kWatchApprovals,
  kShowApproval,
  kApprove,
  kDeny,
  kVerifyAudit,
  kTailAudit,
  kWhoAmI,
  kCreateTenant,
  kGetTenant,
  kListTenants,
  kUpdateTenant,
  kRemoveTenant,
  kReportUsage,
  kCreateToken,
  kListTokens,
  kRevokeToken,
  kPutSecret,
  kListSecrets,
  kRemoveSecret,
  kReload,
  kDrain,
  kUndrain,
  kBackUp,
};

// One --allow, --ask or --deny.
struct RuleArgument {
  std::vector<std::string> methods;
  std::vector<std::string> hosts;
  std::vector<std::string> presets;
  std::string path;
};

// A sandbox's own rules.
struct PolicyArguments {
  bool given() const {
    return !file.empty() || !network_mode.empty() || !allow.empty() || !ask.empty() ||
           !deny.empty();
  }

  std::string file;
  std::string network_mode;
  std::vector<RuleArgument> allow;
  std::vector<RuleArgument> ask;
  std::vector<RuleArgument> deny;
};

// What a new sandbox's workspace is to hold.
struct ManifestArguments {
  bool given() const {
    return !file.empty() || !archive.empty() || !clones.empty() || !copies.empty() ||
           !scripts.empty();
  }

  std::string file;
  std::string archive;
  std::vector<std::string> clones;
  std::vector<std::string> copies;
  std::vector<std::string> scripts;
};

struct MountArgument {
  bool is_volume = false;
  std::string source;
  std::string path;
  std::optional<bool> read_only;
};

// What is unset or empty stays as it is. In the quota, zero means no bound.
struct TenantArguments {
  std::optional<uint32_t> sandboxes;
  std::optional<double> cpus;
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> disk_bytes;
  std::vector<std::string> backends;
  bool no_backends = false;
  std::vector<std::string> secrets;
  bool no_secrets = false;
  std::string minimum_tier;
  bool native = false;
  bool no_native = false;
};

struct SecretArguments {
  std::string value_file;
  std::vector<std::string> hosts;
  std::string scheme;
  std::string username;
  std::string header;
  std::string variable;
  std::string placeholder;
};

struct PortArguments {
  uint16_t number = 0;  // In the sandbox.
  uint16_t local = 0;   // Zero lets the kernel choose.
  std::string bind_address = "127.0.0.1";
  std::string preview_id;
};

struct CodeArguments {
  std::string source = "-";
  std::string language;
  std::string context_id;
  std::string images_folder;
  uint64_t max_output_bytes = 0;
};

struct AgentArguments {
  std::string id;
  std::string run_id;
  std::string prompt;
  std::string repository;
  std::string description_file;
  std::string model;
  std::string base_url;
  std::string secret;
  bool lenient = false;
  std::string program;
  std::string directory;
  std::vector<std::string> verify;
  std::optional<std::chrono::nanoseconds> verify_timeout;
  std::vector<std::string> artifacts;
  std::string artifacts_folder;
  std::string diff = "conversation";
  bool keep = false;
  bool remove = false;
  bool dry_run = false;
  bool quiet = false;
};

struct AuditArguments {
  std::optional<uint32_t> last;
  bool follow = false;
  std::string caller;
  std::vector<std::string> actions;
  std::vector<std::string> outcomes;
  std::optional<absl::Time> since;
};

struct OperationsArguments {
  bool no_wait = false;
  bool status_only = false;
  bool with_secrets = false;
  bool allow_partial = false;
};

struct TopArguments {
  std::chrono::nanoseconds interval = std::chrono::seconds(2);
  uint32_t frames = 0;  // Zero for no end.
  std::string sort;
};

struct ReportArguments {
  std::string first_day;
  std::string last_day;
  bool by_day = false;
};

// A parsed command line. Each action reads the fields of its own flags.
struct Arguments {
  Action action = Action::kNone;
  std::string help;

  std::string address;
  std::string token_file;
  std::string tls_ca_file;
  std::string tls_cert_file;
  std::string tls_key_file;
  std::string config_file;
  bool json = false;

  std::string sandbox_id;
  std::vector<std::string> sandbox_ids;
  std::string exec_id;

  // A sandbox.
  std::string name;
  std::string backend;
  std::string minimum_tier;
  std::vector<std::string> needs;
  std::map<std::string, std::string> labels;
  double cpus = 0;
  uint64_t memory_bytes = 0;
  uint32_t max_processes = 0;
  uint64_t disk_bytes = 0;
  uint32_t gpus = 0;
  std::optional<std::chrono::nanoseconds> ttl;
  std::optional<std::chrono::nanoseconds> idle_timeout;
  std::optional<std::chrono::nanoseconds> pause_when_idle;
  std::string image;
  std::string snapshot;
  std::string template_name;
  std::vector<MountArgument> mounts;
  PolicyArguments policy;
  std::vector<std::string> secrets;
  std::string native_json;
  ManifestArguments manifest;

  // A command, or the defaults of a new sandbox.
  std::string user;
  std::string working_directory;
  std::map<std::string, std::string> environment;

  // A command.
  std::vector<std::string> argv;
  std::optional<std::chrono::nanoseconds> timeout;
  bool interactive = false;
  bool terminal = false;
  bool detach = false;

  CodeArguments code;
  AgentArguments agent;  // With `timeout` and `detach`.

  std::string source;
  std::string destination;
  std::string cursor;
  std::string case_filter;
  bool all = false;
  int signal = SIGKILL;
  bool whole_tree = false;

  PortArguments port;  // With `timeout` or `ttl`.

  std::string approval_id;
  std::string comment;
  std::optional<std::chrono::nanoseconds> remember;

  // A tenant, token or secret. A token also has `sandbox_id` and `ttl`, and a secret `name`.
  std::string tenant;
  TenantArguments tenant_settings;
  std::string token_id;
  std::vector<std::string> roles;
  std::string description;
  SecretArguments secret;

  AuditArguments audit;
  TopArguments top;
  ReportArguments report;  // With `tenant` or `all`.

  OperationsArguments operations;  // With `timeout` or `destination`.
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_ARGUMENTS_H_
