#ifndef BACKENDS_HOSTED_LEDGER_H_
#define BACKENDS_HOSTED_LEDGER_H_

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/async/worker_pool.h"

namespace sandboxd::hosted {

// What a backend has asked its provider to make, where that cannot be listed there: one small file
// each, written before the request. Calls take effect in order.
class Ledger {
 public:
  Ledger(std::filesystem::path folder, WorkerPool& worker)
      : folder_(std::move(folder)), worker_(worker) {}

  // `name` must be fit for a file.
  Task<absl::Status> Put(const std::string& name, std::string value);
  Task<absl::Status> Erase(const std::string& name);
  // Empty if there is none.
  Task<absl::StatusOr<std::string>> Get(const std::string& name);
  Task<absl::StatusOr<std::map<std::string, std::string>>> Read();

 private:
  const std::filesystem::path folder_;
  WorkerPool& worker_;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_LEDGER_H_
