#ifndef BACKENDS_VERCEL_TAR_GZ_H_
#define BACKENDS_VERCEL_TAR_GZ_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sandboxd::vercel {

// A gzipped tar archive of one file that only its owner can read. The bytes are stored as they are,
// so this is quick enough for the event loop.
absl::StatusOr<std::string> TarGzOf(const std::string& name, std::string_view bytes);

}  // namespace sandboxd::vercel

#endif  // BACKENDS_VERCEL_TAR_GZ_H_
