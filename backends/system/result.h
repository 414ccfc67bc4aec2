// What absl::StatusOr is to the daemon, for the static programs, which cannot link Abseil.

#ifndef BACKENDS_SYSTEM_RESULT_H_
#define BACKENDS_SYSTEM_RESULT_H_

#include <sys/types.h>

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "base/status_macros.h"  // IWYU pragma: export
#include "daemon/core/reason.h"

namespace sandboxd {

struct Failure {
  Reason reason = Reason::kInternal;
  std::string message;
  int error_number = 0;  // The errno behind it, if any.
};

// The failure of the system call that has just set errno:  open "a.txt": No such file or directory
Failure SystemFailure(std::string_view action, std::string_view operand = {});
Failure SystemFailure(int error_number, std::string_view action, std::string_view operand);

struct Nothing {};

template <typename T = Nothing>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor): values and failures are returned as they are.
  template <typename U = T>
    requires std::constructible_from<T, U&&> && (!std::same_as<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(Failure failure) : state_(std::in_place_index<1>, std::move(failure)) {}
  // NOLINTEND(google-explicit-constructor)

  bool ok() const { return state_.index() == 0; }
  bool FailedWith(int error_number) const { return !ok() && status().error_number == error_number; }

  const Failure& status() const& { return std::get<1>(state_); }
  Failure status() && { return std::get<1>(std::move(state_)); }

  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  std::variant<T, Failure> state_;
};

inline Result<> Ok() { return Nothing(); }

// Turns the return value of a system call into a Result:  Checked(mkdir(path, 0), "mkdir", path)
inline Result<> Checked(ssize_t returned, std::string_view action, std::string_view operand = {}) {
  return returned < 0 ? SystemFailure(action, operand) : Ok();
}

}  // namespace sandboxd

#endif  // BACKENDS_SYSTEM_RESULT_H_
