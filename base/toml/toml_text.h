// The one way in for TOML that people or sandboxes write.

#ifndef BASE_TOML_TOML_TEXT_H_
#define BASE_TOML_TOML_TEXT_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "toml++/toml.h"

namespace sandboxd {

// Refuses text that is not UTF-8, has a lone CR, or nests too deep. An error is `place`, such as
// "a.toml:" or "line ", then the number of the line, and then the cause.
absl::StatusOr<toml::table> ParseTomlText(std::string_view text, std::string_view place);

}  // namespace sandboxd

#endif  // BASE_TOML_TOML_TEXT_H_
