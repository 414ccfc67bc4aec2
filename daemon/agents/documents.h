// JSON and TOML that an agent or a repository wrote, or that is written for one.

#ifndef DAEMON_AGENTS_DOCUMENTS_H_
#define DAEMON_AGENTS_DOCUMENTS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace sandboxd {

// Keeps the order of keys, which OpenCode's permissions depend on.
using Tree = nlohmann::ordered_json;

// Each reads an object, and fails with kInvalidArgument for all else, and for what is so deep or so
// wide that it would hold up the daemon. JSON may have comments and trailing commas.
absl::StatusOr<Tree> ParseJsonObject(std::string_view text);
absl::StatusOr<Tree> ParseToml(std::string_view text);

std::string JsonLine(const Tree& tree);
std::string JsonFile(const Tree& tree);
// Fails with kInvalidArgument for a null, which TOML lacks.
absl::StatusOr<std::string> TomlFile(const Tree& object);

// Objects are merged and lists are joined. Otherwise, and for an MCP server that both have, `added`
// counts. Its keys come last.
void MergeTrees(Tree& base, const Tree& added);

// These give null, nothing or zero for what is missing or of another type.
const Tree& Member(const Tree& tree, std::string_view key);
template <typename... Keys>
const Tree& Member(const Tree& tree, std::string_view first, std::string_view second,
                   Keys... rest) {
  return Member(Member(tree, first), second, rest...);
}
std::span<const Tree> ItemsOf(const Tree& list);
std::string TextOf(const Tree& tree);
uint64_t CountOf(const Tree& tree);
double AmountOf(const Tree& tree);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_DOCUMENTS_H_
