#ifndef DAEMON_SERVICE_USAGE_USAGE_SERVICE_H_
#define DAEMON_SERVICE_USAGE_USAGE_SERVICE_H_

namespace sandboxd {

class RefusalLog;
class Routes;
class UsageMeter;

// Serves usage.proto. The arguments must outlive `routes`.
void AddUsageService(Routes& routes, UsageMeter& meter, RefusalLog& refusals);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_USAGE_USAGE_SERVICE_H_
