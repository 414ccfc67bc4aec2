#ifndef BACKENDS_DAYTONA_MACHINE_H_
#define BACKENDS_DAYTONA_MACHINE_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/hosted/api.h"
#include "backends/hosted/provider.h"

namespace sandboxd::daytona {

// `created` is the reply to its create, or null. `api` must outlive it.
std::unique_ptr<hosted::Machine> MachineOf(const hosted::Api& api, std::string id,
                                           const Json& created);

// The lifecycle policy that deletes a sandbox after `remaining`, and never for being idle.
Json DeleteAfter(std::chrono::seconds remaining);

// Posts `body` to `maker`, and returns the id of what then comes to be at `target`, once it is
// ready. Its name is in both, so a repeat makes no second one.
Task<absl::StatusOr<std::string>> MakeNamed(const hosted::Api& api, std::string maker,
                                            const Json& body, std::string target);

}  // namespace sandboxd::daytona

#endif  // BACKENDS_DAYTONA_MACHINE_H_
