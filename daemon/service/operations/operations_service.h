#ifndef DAEMON_SERVICE_OPERATIONS_OPERATIONS_SERVICE_H_
#define DAEMON_SERVICE_OPERATIONS_OPERATIONS_SERVICE_H_

namespace sandboxd {

class Backups;
class Drain;
class RefusalLog;
class Reloader;
class Routes;

void AddOperationsService(Routes& routes, Reloader& reloader, Drain& drain, Backups& backups,
                          RefusalLog& refusals);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_OPERATIONS_OPERATIONS_SERVICE_H_
