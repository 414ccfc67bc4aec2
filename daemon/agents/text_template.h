#ifndef DAEMON_AGENTS_TEXT_TEMPLATE_H_
#define DAEMON_AGENTS_TEXT_TEMPLATE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sandboxd {

// Text with holes such as `{{prompt}}` and `{{prompt|json}}`. What fills a hole is never read
// again.
class TextTemplate {
 public:
  using Values = std::map<std::string, std::string, std::less<>>;

  // Fails with kInvalidArgument for a name that `known` lacks, or an unknown filter. Braces around
  // anything but a name are text.
  static absl::StatusOr<TextTemplate> Parse(std::string_view text, const Values& known);

  bool Uses(std::string_view name) const;

  // `values` has the names that were known.
  std::string Fill(const Values& values) const;

 private:
  enum class Filter : uint8_t { kNone, kJson, kShell };

  struct Piece {
    std::string text;
    std::string name;  // Of the hole after `text`, if any.
    Filter filter = Filter::kNone;
  };

  std::vector<Piece> pieces_;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_TEXT_TEMPLATE_H_
