#ifndef BACKENDS_MODAL_DEFINITION_H_
#define BACKENDS_MODAL_DEFINITION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/hosted/provider.h"
#include "wire.pb.h"

namespace sandboxd::modal {

// Modal's own keys of the config. docs/providers/modal.md says what they mean.
struct Options {
  std::string environment;
  std::string app;
  std::string image;
  std::string region;
  std::string runtime;
  std::string gpu;
};

// The sandbox that `order` asks for, without its image. Makes no call.
absl::StatusOr<wire::Sandbox> Define(const hosted::Order& order, const Options& options);

// Lets TLS on port 443 through to these names, and nothing else.
wire::OutboundPolicy BlockedBut(const std::vector<std::string>& hosts);

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_DEFINITION_H_
