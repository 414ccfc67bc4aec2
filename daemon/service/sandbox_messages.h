// The messages of sandbox.proto, to and from the daemon's values. Readers validate.

#ifndef DAEMON_SERVICE_SANDBOX_MESSAGES_H_
#define DAEMON_SERVICE_SANDBOX_MESSAGES_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/lifecycle/admission.h"
#include "daemon/lifecycle/sandbox_entry.h"
#include "daemon/registry/registry.h"
#include "sandboxd/v1/sandbox.pb.h"

namespace sandboxd {

absl::StatusOr<SandboxRequest> ReadSandboxRequest(v1::CreateSandboxRequest request);
absl::StatusOr<std::optional<Lease>> ReadLease(const v1::Lease& lease);
absl::StatusOr<Labels> ReadLabels(const google::protobuf::Map<std::string, std::string>& labels);

void WriteSandbox(const SandboxEntry& entry, v1::Sandbox& message);
void WriteUsage(const Usage& usage, v1::Usage& message);
void WriteEvent(const Event& event, v1::Event& message);
void WriteBackend(const RegisteredBackend& backend, v1::Backend& message);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_SANDBOX_MESSAGES_H_
