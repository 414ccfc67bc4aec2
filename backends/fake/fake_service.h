#ifndef BACKENDS_FAKE_FAKE_SERVICE_H_
#define BACKENDS_FAKE_FAKE_SERVICE_H_

#include <memory>

#include "backends/fake/control.h"

namespace sandboxd {

class Routes;

// Serves sandboxd.v1.FakeService, for the backend that has the same `control`.
class FakeService {
 public:
  explicit FakeService(std::shared_ptr<fake::Control> control);
  ~FakeService();

  void AddTo(Routes& routes);

 private:
  class Methods;

  std::unique_ptr<Methods> methods_;
};

}  // namespace sandboxd

#endif  // BACKENDS_FAKE_FAKE_SERVICE_H_
