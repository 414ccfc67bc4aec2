// Tags for the RPCs of PortService.

#ifndef INTEGRATION_TESTS_HARNESS_PORT_RPCS_H_
#define INTEGRATION_TESTS_HARNESS_PORT_RPCS_H_

#include "integration_tests/harness/rpcs.h"
#include "sandboxd/v1/port.pb.h"

namespace sandboxd::test::rpc {

SANDBOXD_TEST_RPC(ConnectPort);
SANDBOXD_TEST_RPC(WaitForPort);
SANDBOXD_TEST_RPC(ExposePort);
SANDBOXD_TEST_RPC(ListPorts);
SANDBOXD_TEST_RPC(ClosePort);

}  // namespace sandboxd::test::rpc

#endif  // INTEGRATION_TESTS_HARNESS_PORT_RPCS_H_
