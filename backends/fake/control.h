#ifndef BACKENDS_FAKE_CONTROL_H_
#define BACKENDS_FAKE_CONTROL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "backends/fake/call_log.h"
#include "backends/fake/quota.h"
#include "backends/fake/rules.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd::fake {

// Whether a sandbox has ended, and why.
class Lifetime {
 public:
  const std::optional<Ending>& ending() const { return ending_; }

  // Only the first call counts.
  void End(Ending ending);
  Task<> AwaitEnd();

 private:
  std::optional<Ending> ending_;
  Condition ended_;
};

// What the backend shares with the service that drives it. Used on the event loop only.
class Control {
 public:
  // False if the daemon never made the backend.
  bool enabled() const { return enabled_; }
  void Enable(uint64_t max_memory);

  Quota& memory() { return memory_; }
  Rules<Script>& scripts() { return scripts_; }
  Rules<Fault>& faults() { return faults_; }
  CallLog& calls() { return calls_; }

  // Records a call, and has it suffer the fault that matches, if any.
  Task<absl::Status> Admit(const std::string& sandbox_id, Method method, std::string_view subject);

  std::shared_ptr<Lifetime> AddSandbox(const std::string& id);
  // Null if there is no such sandbox.
  Lifetime* FindSandbox(const std::string& id) const;
  // Ends a sandbox, and forgets its scripts and faults. Its calls stay listed.
  void RemoveSandbox(const std::string& id);
  std::vector<std::string> ListSandboxes() const;

 private:
  bool enabled_ = false;
  Quota memory_{0,
                "the fake backend is full; delete sandboxes or files, reset scripts, or raise "
                "max_memory in [backends.fake]"};
  Rules<Script> scripts_;
  Rules<Fault> faults_;
  CallLog calls_;
  std::map<std::string, std::shared_ptr<Lifetime>> sandboxes_;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_CONTROL_H_
