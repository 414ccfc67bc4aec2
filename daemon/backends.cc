#include "daemon/backends.h"

#include <memory>

#include "backends/blaxel/blaxel_backend.h"
#include "backends/cloudflare/cloudflare_backend.h"
#include "backends/daytona/daytona_backend.h"
#include "backends/docker/docker_backend.h"
#include "backends/e2b/e2b_backend.h"
#include "backends/fake/control.h"
#include "backends/fake/fake_backend.h"
#include "backends/fake/fake_service.h"
#include "backends/gvisor/gvisor_backend.h"
#include "backends/host/host_backend.h"
#include "backends/kubernetes/kubernetes_backend.h"
#include "backends/linux/linux_backend.h"
#include "backends/local/sealed_program.h"
#include "backends/modal/modal_backend.h"
#include "backends/plugin/plugin_backend.h"
#include "backends/runloop/runloop_backend.h"
#include "backends/system/files.h"
#include "backends/system/status.h"
#include "backends/vercel/vercel_backend.h"

namespace sandboxd {

LinkedBackends LinkBackends() {
  const auto fake_control = std::make_shared<fake::Control>();
  const auto fake_service = std::make_shared<FakeService>(fake_control);
  return {
      .factories =
          {
              BlaxelBackendFactory(),
              CloudflareBackendFactory(),
              DaytonaBackendFactory(),
              DockerBackendFactory(),
              E2bBackendFactory(),
              FakeBackendFactory(fake_control),
              GvisorBackendFactory(),
              HostBackendFactory(),
              KubernetesBackendFactory(),
              LinuxBackendFactory(),
              ModalBackendFactory(),
              PluginBackendFactory(),
              RunloopBackendFactory(),
              VercelBackendFactory(),
          },
      .add_services = [fake_service](Routes& routes) { fake_service->AddTo(routes); },
  };
}

absl::Status WriteGuest(const std::string& path) {
  return BackendStatus(WriteProgram(path, GuestProgram()));
}

}  // namespace sandboxd
