#include "daemon/core/image_reference.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxImageNameBytes = 255;
constexpr size_t kMaxTagBytes = 128;

bool IsRepositoryPart(std::string_view part) {
  return IsMadeOf(part, "._-") && absl::ascii_isalnum(part.front()) &&
         absl::ascii_isalnum(part.back()) && std::ranges::none_of(part, absl::ascii_isupper);
}

}  // namespace

std::string NormalRegistry(std::string_view text) {
  std::string_view host = text;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos && text.back() != ']') {
    const std::string_view port = text.substr(colon + 1);
    if (port.empty() || port.size() > 5 || !std::ranges::all_of(port, absl::ascii_isdigit)) {
      return "";
    }
    host = text.substr(0, colon);
  }
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']') &&
                       IsMadeOf(host.substr(1, host.size() - 2), ":");
  if (text.size() > kMaxImageNameBytes || !(is_ipv6 || IsMadeOf(host, ".-"))) return "";
  if (text.starts_with('-')) return "";  // A program could take it for an option.
  const std::string lower = absl::AsciiStrToLower(text);
  const bool is_hub = lower == "index.docker.io" || lower == "registry-1.docker.io";
  return is_hub ? std::string(kDockerHub) : lower;
}

bool IsDigest(std::string_view text) {
  return absl::ConsumePrefix(&text, "sha256:") && text.size() == 64 &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

absl::StatusOr<ImageReference> ImageReference::Parse(std::string_view text) {
  const auto invalid = [&](std::string_view why) {
    return Error(Reason::kInvalidArgument, Quoted(text), " is no image reference: ", why);
  };
  if (absl::StrContains(text, "://")) {
    // It is not repeated, since a URL may hold a password.
    return Error(Reason::kInvalidArgument, "an image reference has no scheme such as https://");
  }
  ImageReference reference = {.registry = std::string(kDockerHub), .tag = "latest"};
  std::string_view name = text.substr(0, text.find('@'));
  if (name.size() < text.size()) {
    reference.digest = text.substr(name.size() + 1);
    if (!IsDigest(reference.digest)) return invalid("a digest is sha256: and 64 hex digits");
  }
  if (const size_t slash = name.find('/'); slash != std::string_view::npos) {
    const std::string_view first = name.substr(0, slash);
    if (first.find_first_of(".:") != std::string_view::npos || first == "localhost") {
      reference.registry = NormalRegistry(first);
      if (reference.registry.empty()) return invalid("a registry is HOST or HOST:PORT");
      name.remove_prefix(slash + 1);
    }
  }
  if (const size_t colon = name.find(':'); colon != std::string_view::npos) {
    reference.tag = name.substr(colon + 1);
    if (!IsMadeOf(reference.tag, "._-") || reference.tag.size() > kMaxTagBytes ||
        reference.tag[0] == '.' || reference.tag[0] == '-') {
      return invalid("a tag has up to 128 letters, digits, `.`, `_` or `-`");
    }
    name = name.substr(0, colon);
  }
  const std::vector<std::string_view> parts = absl::StrSplit(name, '/');
  const bool is_official = reference.registry == kDockerHub && parts.size() == 1;
  reference.repository = absl::StrCat(is_official ? "library/" : "", name);
  if (reference.repository.size() > kMaxImageNameBytes ||
      !std::ranges::all_of(parts, IsRepositoryPart)) {
    return invalid("a name has up to 255 lowercase letters or digits, with `/._-` between them");
  }
  if (!reference.digest.empty()) reference.tag.clear();
  return reference;
}

std::string ImageReference::ToString() const {
  return absl::StrCat(registry, "/", repository, digest.empty() ? ":" : "@", tag, digest);
}

}  // namespace sandboxd
