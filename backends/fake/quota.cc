#include "backends/fake/quota.h"

#include "daemon/core/error.h"

namespace sandboxd::fake {

Charge::~Charge() {
  for (Quota* quota = quota_; quota != nullptr; quota = quota->parent_) quota->used_ -= bytes_;
}

absl::Status Charge::Add(uint64_t bytes) {
  for (const Quota* quota = quota_; quota != nullptr; quota = quota->parent_) {
    if (bytes > quota->limit_ - quota->used_) {
      return Error(Reason::kNoSpace, "no space left within ", quota->limit_,
                   " bytes: ", quota->when_full_);
    }
  }
  for (Quota* quota = quota_; quota != nullptr; quota = quota->parent_) quota->used_ += bytes;
  bytes_ += bytes;
  return absl::OkStatus();
}

}  // namespace sandboxd::fake
