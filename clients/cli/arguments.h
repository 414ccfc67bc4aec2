#ifndef CLIENTS_CLI_ARGUMENTS_H_
#define CLIENTS_CLI_ARGUMENTS_H_

#include <chrono>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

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
  kRemove,
  kUsage,
  kEvents,
  kListExecs,
  kKill,
  kBackends,
  kDoctor,
};

// A parsed command line. Each action reads the fields of its own flags.
struct Arguments {
  Action action = Action::kNone;
  std::string help;

  std::string address;
  std::string config_file;
  bool json = false;

  std::string sandbox_id;
  std::vector<std::string> sandbox_ids;
  std::string exec_id;

  // A sandbox.
  std::string name;
  std::string backend;
  std::string minimum_tier;
  std::map<std::string, std::string> labels;
  double cpus = 0;
  uint64_t memory_bytes = 0;
  uint32_t max_processes = 0;
  uint64_t disk_bytes = 0;
  std::optional<std::chrono::nanoseconds> ttl;
  std::optional<std::chrono::nanoseconds> idle_timeout;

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

  std::string source;
  std::string destination;
  std::string cursor;
  bool all = false;
  int signal = SIGKILL;
  bool whole_tree = false;
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_ARGUMENTS_H_
