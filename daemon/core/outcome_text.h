#ifndef DAEMON_CORE_OUTCOME_TEXT_H_
#define DAEMON_CORE_OUTCOME_TEXT_H_

#include <string>

#include "daemon/core/exec_values.h"

namespace sandboxd {

// How a command ended, to follow its name in a message. Such as "exited with status 2".
std::string DescribeOutcome(const ExecResult& result);

}  // namespace sandboxd

#endif  // DAEMON_CORE_OUTCOME_TEXT_H_
