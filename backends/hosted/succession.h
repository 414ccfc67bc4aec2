#ifndef BACKENDS_HOSTED_SUCCESSION_H_
#define BACKENDS_HOSTED_SUCCESSION_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/guest/client/guest_link.h"
#include "backends/hosted/ledger.h"
#include "backends/hosted/site.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd::hosted {

// Takes a sandbox through a stop of its machine, which keeps only the disk: a new guest takes the
// place of the old. No command starts from Prepare to Finish, also if another daemon takes over in
// between, so Start may be repeated.
class Succession {
 public:
  Succession(std::shared_ptr<Site> site, SandboxSpec spec, Ledger& ledger);

  // Learns whether an earlier daemon has prepared one.
  Task<absl::Status> Recall();

  // Whether one is prepared, and not finished.
  bool is_due() const { return !pad_.empty(); }

  // Returns false if a stop would end a process or cut off a command's output.
  Task<absl::StatusOr<bool>> Prepare(GuestLink& link);

  // Starts the new guest, once the machine runs again. The next dial sets it up.
  Task<absl::Status> Start(GuestLink& link);

  Task<absl::Status> Finish();

 private:
  void AdmitCommandsUnlessDue();

  const std::shared_ptr<Site> site_;
  SandboxSpec spec_;
  Ledger& ledger_;
  // A manifest's variables may be neither stored here nor passed on to a fork. So the machine's
  // disk keeps the variables, masked with these random bytes, and the ledger keeps the bytes.
  std::string pad_;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_SUCCESSION_H_
