#ifndef BACKENDS_MODAL_COMMAND_H_
#define BACKENDS_MODAL_COMMAND_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/hosted/provider.h"
#include "backends/modal/service.h"
#include "wire.pb.h"

namespace sandboxd::modal {

// A sandbox's command router, which lies on the machine that runs it.
struct Router {
  Service service;
  std::string task_id;
};

// A command in a sandbox, with its stderr mixed into its stdout. Modal cannot kill one, so it runs
// on when this is destroyed.
class Command final : public hosted::Pipe {
 public:
  // A `limit` of zero is none.
  static Task<absl::StatusOr<std::unique_ptr<Command>>> Start(Router router,
                                                              std::vector<std::string> argv,
                                                              std::chrono::seconds limit);
  explicit Command(Router router);

  Task<absl::StatusOr<std::optional<std::string>>> Read() override;
  Task<absl::Status> Write(std::string bytes) override;

  // Closes stdin and waits for the end. Unless the code is 0, the error has the output.
  Task<absl::Status> Finish();

 private:
  Task<absl::Status> AwaitEndOfInput();
  Task<> AwaitLostInput();
  // Returns if input can no longer arrive, after time for the last output to.
  Task<> AwaitBreak();

  const Service service_;
  wire::TaskExecRequest id_;
  std::unique_ptr<Rpc> input_;
  std::unique_ptr<Rpc> output_;
};

}  // namespace sandboxd::modal

#endif  // BACKENDS_MODAL_COMMAND_H_
