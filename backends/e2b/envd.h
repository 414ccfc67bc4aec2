// The agent inside each E2B sandbox: its commands, over the Connect protocol, and its files.

#ifndef BACKENDS_E2B_ENVD_H_
#define BACKENDS_E2B_ENVD_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/api.h"
#include "backends/hosted/provider.h"

namespace sandboxd::e2b {

inline constexpr int kEnvdPort = 49983;

// `server` with the headers that lead to one sandbox's agent, as root.
hosted::Api EnvdOf(hosted::Api server, const std::string& sandbox_id, const std::string& token);

// As in hosted::Machine.
Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> RunScript(hosted::Api envd, std::string script);
Task<absl::Status> UploadFile(hosted::Api envd, std::string path, std::string_view bytes);
Task<absl::StatusOr<std::string>> DownloadFile(hosted::Api envd, std::string path);

}  // namespace sandboxd::e2b

#endif  // BACKENDS_E2B_ENVD_H_
