#ifndef DAEMON_LIFECYCLE_STAND_IN_GUARDS_H_
#define DAEMON_LIFECYCLE_STAND_IN_GUARDS_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/async/condition.h"
#include "daemon/lifecycle/guards.h"

namespace sandboxd {

// For tests of the lifecycle alone: guards that allow everything, and say what they were told.
struct StandInGuards : TenantDirectory, CreateGate, Egress, AuditLog {
  class NotingGateway : public Gateway {
   public:
    NotingGateway(StandInGuards& guards, std::string id) : guards_(guards), id_(std::move(id)) {}
    ~NotingGateway() override { guards_.in_force.erase(id_); }

    Task<absl::Status> Apply(NetworkPolicy policy) override {
      guards_.in_force[id_] = policy.mode;
      co_return absl::OkStatus();
    }

   private:
    StandInGuards& guards_;
    std::string id_;
  };

  Guards all() { return {.tenants = *this, .gate = *this, .egress = *this, .audit = *this}; }

  const Tenant* Find(std::string_view /*name*/) const override { return &tenant; }

  Task<absl::StatusOr<AuditedAction>> Admit(const Caller& /*caller*/,
                                            const Proposal& proposal) override {
    ++proposals;
    changed.NotifyAll();
    while (holding) co_await changed.Wait();
    co_return AuditedAction::Begin(*this, {.action = proposal.action});
  }

  void SetRules(OperatorRules<CreateRule> /*rules*/) override {}

  void Reconfigure(const EgressSettings& /*settings*/) override {}
  absl::Status Check(const NetworkPolicy& /*policy*/,
                     const SandboxFacts& /*sandbox*/) const override {
    return absl::OkStatus();
  }
  absl::StatusOr<Environment> Placeholders(
      const std::string& /*tenant*/, const std::vector<std::string>& /*secrets*/) const override {
    return Environment();
  }
  std::unique_ptr<Gateway> MakeGateway(std::shared_ptr<Sandbox> /*sandbox*/, SandboxFacts facts,
                                       std::vector<std::string> /*secrets*/,
                                       RefusalHandler /*on_refusal*/) override {
    return std::make_unique<NotingGateway>(*this, facts.id);
  }

  absl::StatusOr<uint64_t> Require(const AuditRecord& /*record*/) override { return 1; }
  void Note(const AuditRecord& /*record*/) override {}

  Task<> UntilProposals(int count) {
    while (proposals < count) co_await changed.Wait();
  }
  void Release() {
    holding = false;
    changed.NotifyAll();
  }

  Tenant tenant = {.backends = {std::string(kEveryBackend)}};  // Every tenant's settings.
  bool holding = false;                                        // As an approval would.
  int proposals = 0;
  Condition changed;
  std::map<std::string, NetworkMode> in_force;  // By sandbox id.
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_STAND_IN_GUARDS_H_
