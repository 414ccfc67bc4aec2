// Local trees as tar archives. Names are bytes, in any encoding.

#ifndef CLIENTS_CLI_COPY_ARCHIVE_H_
#define CLIENTS_CLI_COPY_ARCHIVE_H_

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd::cli {

// Gives the next piece, valid until the next call. It is empty at the end.
using Source = std::function<absl::StatusOr<std::string_view>()>;
using Sink = std::function<absl::Status(std::string_view)>;

// Moves all of `source` to `sink`.
inline absl::Status Pour(const Source& source, const Sink& sink) {
  while (true) {
    const absl::StatusOr<std::string_view> piece = source();
    if (!piece.ok() || piece->empty()) return piece.status();
    if (absl::Status taken = sink(*piece); !taken.ok()) return taken;
  }
}

// Packs the contents of `directory`, without following the links in it. Leaves out sockets and
// devices, and says so on stderr.
absl::Status Pack(const std::string& directory, const Sink& sink);

// The same without the entries, and all beneath them, that have these relative paths.
absl::Status PackWithout(const std::string& directory, const std::set<std::string>& left_out,
                         const Sink& sink);

// Unpacks an untrusted archive into `directory`, which exists. Nothing lands outside it: no link is
// followed, and `..`, absolute names and devices are refused. Owners and setuid bits are dropped.
// Each file is replaced atomically; after a failure the entries before it stay.
absl::Status Unpack(const Source& source, const std::string& directory);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COPY_ARCHIVE_H_
