#include "daemon/egress/proxy.h"

#include <string>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "daemon/egress/context.h"
#include "daemon/egress/granted_secrets.h"
#include "daemon/egress/rules/rule_set.h"
#include "daemon/egress/sandbox_gateway.h"

namespace sandboxd {
namespace {

class Proxy final : public Egress {
 public:
  Proxy(const std::shared_ptr<const EgressSettings>& settings,
        const std::filesystem::path& state_dir, SecretStore& secrets, Approver& approver,
        AuditLog& audit)
      : context_{.settings = settings,
                 .secrets = secrets,
                 .approver = approver,
                 .audit = audit,
                 .dialer = Dialer(settings),
                 .acceptor = TlsAcceptor(state_dir / "egress-ca.pem"),
                 .connector = TlsConnector(settings->extra_roots)} {}

  absl::Status Check(const NetworkPolicy& policy, const SandboxFacts& sandbox) const override {
    return CheckNetworkPolicy(*context_.settings, sandbox, policy);
  }

  absl::StatusOr<Environment> Placeholders(const std::string& tenant,
                                           const std::vector<std::string>& secrets) const override {
    return GrantedSecrets(context_.secrets, tenant, secrets).Placeholders();
  }

  std::unique_ptr<Gateway> MakeGateway(std::shared_ptr<Sandbox> sandbox, SandboxFacts facts,
                                       std::vector<std::string> secrets,
                                       RefusalHandler on_refusal) override {
    return MakeSandboxGateway(context_, std::move(sandbox), facts, std::move(secrets),
                              std::move(on_refusal));
  }

  void Reconfigure(const EgressSettings& settings) override {
    context_.settings = std::make_shared<const EgressSettings>(settings);
    context_.dialer.Reconfigure(context_.settings);
    for (const auto& [sandbox, review] : context_.on_new_settings) review();
  }

 private:
  ProxyContext context_;
};

}  // namespace

absl::Status CheckExtraRoots(const EgressSettings& settings) {
  return TlsConnector::CheckRoots(settings.extra_roots);
}

absl::StatusOr<std::unique_ptr<Egress>> MakeEgress(const EgressSettings& settings,
                                                   const std::filesystem::path& state_dir,
                                                   SecretStore& secrets, Approver& approver,
                                                   AuditLog& audit) {
  RETURN_IF_ERROR(CheckExtraRoots(settings));
  return std::make_unique<Proxy>(std::make_shared<const EgressSettings>(settings), state_dir,
                                 secrets, approver, audit);
}

}  // namespace sandboxd
