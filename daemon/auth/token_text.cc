#include "daemon/auth/token_text.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/text_file.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

using Bits256 = std::array<unsigned char, 32>;

// An unsalted hash is enough only for a token that is too long to guess.
constexpr size_t kLeastBytes = 32;
constexpr size_t kMostBytes = 1024;
constexpr std::string_view kTextRule = "32 to 1,024 printable ASCII characters without spaces";

std::string ToHex(const Bits256& bits) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(bits.data()), bits.size()});
}

bool IsTokenText(std::string_view text) {
  return text.size() >= kLeastBytes && text.size() <= kMostBytes &&
         std::ranges::all_of(text, absl::ascii_isgraph);
}

}  // namespace

absl::StatusOr<std::string> NewTokenText() {
  Bits256 bits = {};
  if (RAND_priv_bytes(bits.data(), bits.size()) != 1) {
    return Error(Reason::kInternal, "OpenSSL has no random numbers to make a token from");
  }
  return "sbxd_" + ToHex(bits);
}

std::string DigestOf(std::string_view text) {
  // Fetching it takes longer than hashing a token.
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Bits256 digest = {};
  CHECK_EQ(EVP_Digest(text.data(), text.size(), digest.data(), nullptr, sha256, nullptr), 1);
  return ToHex(digest);
}

absl::StatusOr<std::string> DigestOfBearer(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (absl::StartsWithIgnoreCase(authorization, kScheme)) {
    const std::string_view text = absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
    if (IsTokenText(text)) return DigestOf(text);
  }
  return Error(
      Reason::kUnauthenticated,
      "the metadata `authorization` is malformed; send `Bearer TOKEN`, where the token is ",
      kTextRule);
}

absl::StatusOr<std::string> DigestOfFile(const std::filesystem::path& file) {
  const absl::StatusOr<std::string> contents = ReadTextFile(file, "the file", 4 * kMostBytes);
  if (!contents.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("callers.token_file: ", contents.status().message()));
  }
  const std::string_view text = absl::StripAsciiWhitespace(*contents);
  if (IsTokenText(text)) return DigestOf(text);
  return absl::InvalidArgumentError(absl::StrCat("callers.token_file: ", Quoted(file.native()),
                                                 " must hold one token of ", kTextRule,
                                                 "; make one with `openssl rand -hex 32`"));
}

}  // namespace sandboxd
