#ifndef BACKENDS_LINUX_RESTRICTIONS_H_
#define BACKENDS_LINUX_RESTRICTIONS_H_

#include <functional>
#include <string>

#include "daemon/core/backend.h"

namespace sandboxd {

// Returns the text of a file under /proc, or "" if there is none.
using ProcReader = std::function<std::string(const std::string& path)>;

// Names what on this host made a sandbox fail with `failure`, and the remedy. The kernel answers
// nearly all restrictions with the same few errors, so this looks at the settings behind them.
BackendCheck ExplainRestriction(const std::string& failure, const ProcReader& read);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_RESTRICTIONS_H_
