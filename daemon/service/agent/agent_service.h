#ifndef DAEMON_SERVICE_AGENT_AGENT_SERVICE_H_
#define DAEMON_SERVICE_AGENT_AGENT_SERVICE_H_

namespace sandboxd {

class AgentRuns;
class Routes;

// `runs` must outlive every call.
void AddAgentService(Routes& routes, AgentRuns& runs);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_AGENT_AGENT_SERVICE_H_
