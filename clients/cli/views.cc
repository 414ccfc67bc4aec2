#include "clients/cli/views.h"

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/cells.h"
#include "clients/cli/rule_views.h"
#include "clients/cli/table.h"

namespace sandboxd::cli {
namespace {

std::string Capabilities(const google::protobuf::RepeatedField<int>& capabilities,
                         std::string_view separator) {
  return Words<v1::Capability>(capabilities, separator);
}

bool HasEnded(const v1::Sandbox& sandbox) { return sandbox.state() == v1::SANDBOX_STATE_ENDED; }

std::string DescribeLease(const v1::Lease& lease) {
  if (lease.has_pause_when_idle()) return "pause when idle " + Span(lease.pause_when_idle());
  return lease.has_ttl() ? "ttl " + Span(lease.ttl())
                         : "idle timeout " + Span(lease.idle_timeout());
}

std::string StateOf(const v1::Exec& exec) {
  if (!exec.has_result()) return "running";
  return absl::StrCat(Word(exec.result().outcome()), ":", exec.result().exit_code());
}

std::string StateOf(const v1::Backend& backend) {
  if (!backend.enabled()) return "disabled";
  return backend.available() ? "available" : "unavailable";
}

}  // namespace

std::string Describe(const v1::Sandbox& sandbox) {
  const v1::Resources& limits = sandbox.resources();
  Table rows = {
      {"id", sandbox.id()},
      {"name", sandbox.name()},
      {"state", Word(sandbox.state())},
      {"backend", sandbox.backend()},
      {"tier", Word(sandbox.tier())},
      {"native id", sandbox.native_id()},
      {"tenant", sandbox.tenant()},
      {"creator", sandbox.creator()},
      {"labels", Labels(sandbox.labels())},
      {"user", sandbox.user()},
      {"directory", sandbox.working_directory()},
      {"cpus", Count(limits.cpus())},
      {"memory", Limit(limits.memory_bytes())},
      {"processes", Count(limits.max_processes())},
      {"disk", Limit(limits.disk_bytes())},
      {"unenforced", UnenforcedDefaults(sandbox)},
      {"lease", DescribeLease(sandbox.lease())},
      {"created", Date(sandbox.create_time())},
  };
  if (limits.gpus() > 0) rows.push_back({"gpus", Count(limits.gpus())});
  if (HasEnded(sandbox)) {
    rows.push_back({"ended", Date(sandbox.end_time())});
    rows.push_back(
        {"reason", absl::StrCat(Word(sandbox.end_reason()), ": ", sandbox.end_message())});
  } else {
    rows.push_back({"expires", Date(sandbox.expire_time())});
  }
  if (sandbox.has_max_expire_time()) rows.push_back({"ends by", Date(sandbox.max_expire_time())});
  if (!sandbox.image().empty()) rows.push_back({"image", sandbox.image()});
  if (!sandbox.snapshot_id().empty()) rows.push_back({"snapshot", sandbox.snapshot_id()});
  for (const v1::Mount& mount : sandbox.mounts()) {
    rows.push_back({"mount", absl::StrCat(mount.volume(), mount.host_path(), ":", mount.path(),
                                          mount.read_only() ? ":ro" : ":rw")});
  }
  rows.push_back({"secrets", absl::StrJoin(sandbox.secrets(), ",")});
  AddRows(sandbox.network(), rows);
  rows.push_back({"enforced by", Word(sandbox.network_enforcement())});
  if (!sandbox.direct_hosts().empty()) {
    rows.push_back({"direct hosts", absl::StrJoin(sandbox.direct_hosts(), ",")});
  }
  AddRows(sandbox.policy(), rows);
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::NetworkPolicy& network) {
  Table rows;
  AddRows(network, rows);
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::Usage& usage) {
  return FormatTable({
      {"cpu time", Span(usage.cpu_time())},
      {"memory", FormatSize(usage.memory_bytes())},
      {"peak memory", usage.has_peak_memory_bytes() ? FormatSize(usage.peak_memory_bytes()) : ""},
      {"processes", absl::StrCat(usage.processes())},
      {"disk", FormatSize(usage.disk_bytes())},
  });
}

std::string Describe(const v1::ListSandboxesResponse& list) {
  const absl::Time now = absl::Now();
  Table rows = {{"ID", "NAME", "STATE", "BACKEND", "AGE", "EXPIRES", "LABELS"}};
  for (const v1::Sandbox& sandbox : list.sandboxes()) {
    const bool ended = HasEnded(sandbox);
    rows.push_back({sandbox.id(), sandbox.name(),
                    ended ? "ended:" + Word(sandbox.end_reason()) : Word(sandbox.state()),
                    sandbox.backend(), Span(now - TimeOf(sandbox.create_time())),
                    ended ? "" : Span(TimeOf(sandbox.expire_time()) - now),
                    Labels(sandbox.labels())});
  }
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::ListExecsResponse& list) {
  Table rows = {{"EXEC_ID", "PID", "STATE", "TIME", "COMMAND"}};
  for (const v1::Exec& exec : list.execs()) {
    const absl::Time end = exec.has_result() ? TimeOf(exec.end_time()) : absl::Now();
    rows.push_back({exec.id(), exec.pid() == 0 ? "" : absl::StrCat(exec.pid()), StateOf(exec),
                    Span(end - TimeOf(exec.start_time())), absl::StrJoin(exec.argv(), " ")});
  }
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::ListBackendsResponse& list) {
  Table rows = {{"NAME", "STATE", "DEFAULT", "TIER", "CAPABILITIES"}};
  for (const v1::Backend& backend : list.backends()) {
    rows.push_back({backend.name(), StateOf(backend), backend.is_default() ? "yes" : "no",
                    backend.available() ? Word(backend.tier()) : "",
                    Capabilities(backend.capabilities(), ",")});
  }
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::WatchEventsResponse& step) {
  if (!step.has_event()) return "";
  const v1::Event& event = step.event();
  std::string line =
      absl::StrCat(Date(event.time()), " ", event.sandbox_id(), " ", Word(event.type()));
  if (event.type() == v1::EVENT_TYPE_ENDED) {
    absl::StrAppend(&line, ":", Word(event.end_reason()), " ", event.message());
  } else if (event.has_refusal()) {
    absl::StrAppend(&line, " ", DescribeRefusal(event));
    const uint64_t skipped = event.refusal().skipped();
    if (skipped > 0) absl::StrAppend(&line, " (after ", skipped, " that got no event)");
  }
  return Printable(line) + "\n";
}

std::string Describe(const v1::Backend& backend) {
  Table rows;
  for (const v1::BackendCheck& check : backend.checks()) {
    rows.push_back({Word(check.status()), check.name(), check.detail()});
    if (!check.remedy().empty()) rows.push_back({" ", " ", "remedy: " + check.remedy()});
  }
  return FormatTable(std::move(rows));
}

std::string UnenforcedDefaults(const v1::Sandbox& sandbox) {
  return absl::StrReplaceAll(Capabilities(sandbox.unenforced_defaults(), ", "), {{"_", " "}});
}

}  // namespace sandboxd::cli
