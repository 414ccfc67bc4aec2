// Small text files as people save them. No error quotes what a file holds.

#ifndef BASE_TEXT_FILE_H_
#define BASE_TEXT_FILE_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd {

// For a file of certificates or a key. A system's whole bundle takes about 200 KiB.
inline constexpr size_t kMaxPemBytes = size_t{4} << 20U;

// Checks the bytes, and drops a byte-order mark. `what` names the source in errors.
absl::StatusOr<std::string> AsText(std::string_view bytes, std::string_view what, size_t max_bytes);

// The same for a file, which may be a pipe. `kind` is such as "the token file".
absl::StatusOr<std::string> ReadTextFile(const std::string& path, std::string_view kind,
                                         size_t max_bytes);

// The same for a PEM file, which must hold a `label` such as "CERTIFICATE" or "PRIVATE KEY".
absl::StatusOr<std::string> ReadPemFile(const std::string& path, std::string_view kind,
                                        std::string_view label);

}  // namespace sandboxd

#endif  // BASE_TEXT_FILE_H_
