#ifndef BACKENDS_VERCEL_MACHINE_H_
#define BACKENDS_VERCEL_MACHINE_H_

#include <memory>
#include <string>

#include "backends/hosted/provider.h"
#include "backends/vercel/project.h"

namespace sandboxd::vercel {

// `created` is the reply to its create, or null. `project` must outlive it.
std::unique_ptr<hosted::Machine> MachineOf(const Project& project, std::string name,
                                           const Json& created);

}  // namespace sandboxd::vercel

#endif  // BACKENDS_VERCEL_MACHINE_H_
