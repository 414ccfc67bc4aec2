#include "backends/fake/control.h"

#include <utility>

#include "base/async/event_loop.h"

namespace sandboxd::fake {

void Lifetime::End(Ending ending) {
  if (!ending_) ending_ = std::move(ending);
  ended_.NotifyAll();
}

Task<> Lifetime::AwaitEnd() {
  while (!ending_) co_await ended_.Wait();
}

void Control::Enable(uint64_t max_memory) {
  enabled_ = true;
  memory_.set_limit(max_memory);
}

Task<absl::Status> Control::Admit(const std::string& sandbox_id, Method method,
                                  std::string_view subject) {
  calls_.Record(sandbox_id, method, subject);
  const std::shared_ptr<const Fault> fault = faults_.Use(sandbox_id, std::string(method.name));
  if (fault == nullptr) co_return absl::OkStatus();
  if (fault->delay.count() > 0) co_await Sleep(fault->delay);
  co_return fault->error;
}

std::shared_ptr<Lifetime> Control::AddSandbox(const std::string& id) {
  return sandboxes_[id] = std::make_shared<Lifetime>();
}

Lifetime* Control::FindSandbox(const std::string& id) const {
  const auto found = sandboxes_.find(id);
  return found == sandboxes_.end() ? nullptr : found->second.get();
}

void Control::RemoveSandbox(const std::string& id) {
  const auto removed = sandboxes_.extract(id);
  if (removed.empty()) return;
  removed.mapped()->End({.reason = EndReason::kDeleted, .message = "it was destroyed"});
  scripts_.Forget(id);
  faults_.Forget(id);
}

std::vector<std::string> Control::ListSandboxes() const {
  std::vector<std::string> ids;
  ids.reserve(sandboxes_.size());
  for (const auto& [id, unused] : sandboxes_) ids.push_back(id);
  return ids;
}

}  // namespace sandboxd::fake
