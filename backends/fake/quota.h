#ifndef BACKENDS_FAKE_QUOTA_H_
#define BACKENDS_FAKE_QUOTA_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace sandboxd::fake {

// A number of bytes that Charges draw on. It must outlive them.
class Quota {
 public:
  // What is drawn here is also drawn on `parent`. `when_full` is a literal, for the error.
  Quota(uint64_t limit, std::string_view when_full, Quota* parent = nullptr)
      : limit_(limit), when_full_(when_full), parent_(parent) {}
  Quota(const Quota&) = delete;
  Quota& operator=(const Quota&) = delete;

  uint64_t used() const { return used_; }
  void set_limit(uint64_t limit) { limit_ = limit; }

 private:
  friend class Charge;

  uint64_t limit_;
  uint64_t used_ = 0;
  std::string_view when_full_;
  Quota* parent_;
};

// Bytes drawn on a quota, which go back when this is destroyed.
class Charge {
 public:
  explicit Charge(Quota& quota) : quota_(&quota) {}
  Charge(Charge&& other) noexcept : quota_(other.quota_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge&&) = delete;
  ~Charge();

  uint64_t bytes() const { return bytes_; }

  // Draws all of `bytes`, or fails with kNoSpace.
  absl::Status Add(uint64_t bytes);

 private:
  Quota* quota_;
  uint64_t bytes_ = 0;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_QUOTA_H_
