// Early returns for any type with ok(): absl::Status and absl::StatusOr in the daemon, Result in
// the static programs. The CO_ forms are for coroutines.

#ifndef BASE_STATUS_MACROS_H_
#define BASE_STATUS_MACROS_H_

#include <utility>

namespace sandboxd::status_macros_internal {

template <typename T>
auto ErrorOf(T&& failed) {
  if constexpr (requires { failed.status(); }) {
    return std::forward<T>(failed).status();
  } else {
    return std::forward<T>(failed);
  }
}

}  // namespace sandboxd::status_macros_internal

#define SANDBOXD_JOIN_INNER(a, b) a##b
#define SANDBOXD_JOIN(a, b) SANDBOXD_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and declarations.
#define SANDBOXD_LEAVE_IF_ERROR(leave, ...)                            \
  do {                                                                 \
    auto&& sandboxd_checked = (__VA_ARGS__);                           \
    if (!sandboxd_checked.ok()) {                                      \
      leave ::sandboxd::status_macros_internal::ErrorOf(               \
          std::forward<decltype(sandboxd_checked)>(sandboxd_checked)); \
    }                                                                  \
  } while (false)

#define SANDBOXD_ASSIGN_OR_LEAVE(leave, held, target, ...)                            \
  auto held = (__VA_ARGS__);                                                          \
  if (!held.ok()) leave ::sandboxd::status_macros_internal::ErrorOf(std::move(held)); \
  target = *std::move(held)
// NOLINTEND(bugprone-macro-parentheses)

#define RETURN_IF_ERROR(...) SANDBOXD_LEAVE_IF_ERROR(return, __VA_ARGS__)
#define CO_RETURN_IF_ERROR(...) SANDBOXD_LEAVE_IF_ERROR(co_return, __VA_ARGS__)

#define ASSIGN_OR_RETURN(target, ...) \
  SANDBOXD_ASSIGN_OR_LEAVE(return, SANDBOXD_JOIN(sandboxd_held_, __LINE__), target, __VA_ARGS__)
#define CO_ASSIGN_OR_RETURN(target, ...) \
  SANDBOXD_ASSIGN_OR_LEAVE(co_return, SANDBOXD_JOIN(sandboxd_held_, __LINE__), target, __VA_ARGS__)

#endif  // BASE_STATUS_MACROS_H_
