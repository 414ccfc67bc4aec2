// Reading and writing descriptors, in a way that a requested stop can end.

#ifndef CLIENTS_CLI_IO_H_
#define CLIENTS_CLI_IO_H_

#include <span>
#include <stop_token>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd::cli {

// A write that blocks notices `stop` only when a signal interrupts it, which Interrupts sees to.
absl::Status WriteAll(int fd, std::string_view data, const std::stop_token& stop = {});

// Whether WriteAll failed because nobody reads any more, as in `sandboxctl ... | head`.
bool IsBrokenPipe(const absl::Status& status);

// Waits for input, and returns the part of `buffer` that it filled. That is empty at the end.
absl::StatusOr<std::string_view> ReadSome(int fd, std::span<char> buffer,
                                          const std::stop_token& stop);

// Writes to stdout.
absl::Status Print(std::string_view text);

// Writes `sandboxctl: MESSAGE` to stderr, made printable but for its line breaks.
void Warn(std::string_view message);

// The error in errno, as `VERB "PATH": CAUSE`.
absl::Status FileError(std::string_view verb, std::string_view path);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_IO_H_
