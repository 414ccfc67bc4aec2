#ifndef BACKENDS_CLOUDFLARE_EXEC_PIPE_H_
#define BACKENDS_CLOUDFLARE_EXEC_PIPE_H_

#include <memory>
#include <string>

#include "backends/cloudflare/container.h"
#include "backends/hosted/provider.h"

namespace sandboxd::cloudflare {

// Each pipe makes or empties it. The bridge's file calls reach only beneath /workspace.
inline constexpr const char* kPipeFolder = "/workspace/.sandboxd";

// Runs `script` with a text-only pipe, although the bridge's exec has no stdin. Input is written as
// files, and output comes as the events of one exec after another.
//
// The bridge's terminal would be simpler, but it passes the request's headers on to the server in
// the container, and with them the API key.
Task<absl::StatusOr<std::unique_ptr<hosted::Pipe>>> RunWithPipe(
    std::shared_ptr<Container> container, std::string script);

}  // namespace sandboxd::cloudflare

#endif  // BACKENDS_CLOUDFLARE_EXEC_PIPE_H_
