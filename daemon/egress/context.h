// What the proxy's code works with: for the daemon, for one sandbox, and for one connection.

#ifndef DAEMON_EGRESS_CONTEXT_H_
#define DAEMON_EGRESS_CONTEXT_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/audit/audit_log.h"
#include "daemon/core/network.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/egress/dial/dialer.h"
#include "daemon/egress/granted_secrets.h"
#include "daemon/egress/refusal_events.h"
#include "daemon/egress/rules/egress_settings.h"
#include "daemon/egress/rules/host.h"
#include "daemon/egress/rules/rule_set.h"
#include "daemon/egress/tls/tls_acceptor.h"
#include "daemon/egress/tls/tls_connector.h"
#include "daemon/policy/approver.h"

namespace sandboxd {

// For a handshake or a head, once it is due or has begun.
inline constexpr std::chrono::seconds kHandshakeTimeout{30};

// What refusals name as their rule where no rule of a policy is the cause.
inline constexpr std::string_view kProtocolRule = "the proxy's check of the protocol";
inline constexpr std::string_view kSameHostRule = "the rule that SNI, Host and destination agree";
inline constexpr std::string_view kSecretRule = "the proxy's guard of secrets";
inline constexpr std::string_view kAuditRule = "the audit trail";

class Passage;
struct SandboxContext;

struct ProxyContext {
  std::shared_ptr<const EgressSettings> settings;
  SecretStore& secrets;
  Approver& approver;
  AuditLog& audit;
  Dialer dialer;
  TlsAcceptor acceptor;
  TlsConnector connector;
  size_t connections = 0;  // Of all sandboxes.
  std::map<const SandboxContext*, std::function<void()>> on_new_settings;
};

struct Refusal {
  Destination destination;  // With no port if it is not known.
  // Of a request.
  std::string method;
  std::string path;

  std::string rule;
  // For people; "denied by RULE" if empty.
  std::string reason;
  absl::StatusCode code = absl::StatusCode::kPermissionDenied;
};

struct SandboxContext {
  // Of something that the sandbox does.
  AuditRecord Record(std::string_view action, Details details) const;

  // Makes its record and its event, and returns what the client is to be told.
  absl::Status Refuse(Refusal refusal);

  // With its name in place of an address that the sandbox made up. Anything else stays as it is.
  Task<Host> Unmask(Host host);

  ProxyContext& proxy;
  Network& network;
  const SandboxFacts facts;
  const std::string caller;  // `sandbox:ID`.
  GrantedSecrets secrets;
  RefusalEvents refusal_events;
  RuleSet rules;
  Condition rules_changed;
};

struct ConnectionContext {
  SandboxContext& sandbox;
  // The config key of a limit that it is over, in which case it is served only to be told so.
  std::string_view exceeded_limit;
  // What it uses or waits for now, if anything.
  Passage* passage = nullptr;
};

// `host`, `port` and, if there is a method, `method` and `path`, cut to a size that suits a record.
Details DetailsOf(const Destination& destination, std::string_view method = {},
                  std::string_view path = {});

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_CONTEXT_H_
