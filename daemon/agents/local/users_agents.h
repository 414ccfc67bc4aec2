#ifndef DAEMON_AGENTS_LOCAL_USERS_AGENTS_H_
#define DAEMON_AGENTS_LOCAL_USERS_AGENTS_H_

#include "daemon/config/config.h"

namespace sandboxd {

// For a private daemon, whose only caller is its user: adds the models' keys that are in the usual
// variables, and the agents' programs that are on PATH. What the config says comes first.
void AdoptUsersAgents(Config& config);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_LOCAL_USERS_AGENTS_H_
