#ifndef INTEGRATION_TESTS_HARNESS_MATCHERS_H_
#define INTEGRATION_TESTS_HARNESS_MATCHERS_H_

#include <ostream>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sandboxd/v1/exec.pb.h"

namespace sandboxd::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value; or a failure of the test, and an empty value.
template <typename T>
T Must(absl::StatusOr<T> result, std::source_location where = std::source_location::current()) {
  if (result.ok()) return *std::move(result);
  ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << result.status();
  return T();
}

// Matches a Status, or the status of a StatusOr.
class StatusMatcher {
 public:
  using is_gtest_matcher = void;

  StatusMatcher(absl::StatusCode code, std::string_view reason, std::string_view text)
      : code_(code), reason_(reason), text_(text) {}

  template <typename T>
  bool MatchAndExplain(const T& actual, std::ostream* explanation) const {
    if (explanation != nullptr) *explanation << "whose status is " << StatusOf(actual);
    return Matches(StatusOf(actual));
  }
  void DescribeTo(std::ostream* out) const;
  void DescribeNegationTo(std::ostream* out) const;

 private:
  bool Matches(const absl::Status& status) const;

  absl::StatusCode code_;
  std::string reason_;
  std::string text_;
};

StatusMatcher IsOk();

// An error with `reason`, such as "FILE_NOT_FOUND", with the code that errors.proto gives for that,
// and with a message that is not empty and holds `text`.
StatusMatcher FailsWith(std::string_view reason, std::string_view text = "");

// An error from gRPC itself, which has no reason.
StatusMatcher FailsInTransport(absl::StatusCode code);

// A finished command.
testing::Matcher<const v1::Exec&> EndedAs(v1::Outcome outcome, int exit_code);
testing::Matcher<const v1::Exec&> Exited(int exit_code);
testing::Matcher<const v1::Exec&> KilledBy(int signal);

}  // namespace sandboxd::test

#define EXPECT_OK(...) EXPECT_EQ(::sandboxd::test::StatusOf(__VA_ARGS__), ::absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::sandboxd::test::StatusOf(__VA_ARGS__), ::absl::OkStatus())

#endif  // INTEGRATION_TESTS_HARNESS_MATCHERS_H_
