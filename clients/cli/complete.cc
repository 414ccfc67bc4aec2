#include "clients/cli/complete.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/command_line.h"
#include "clients/cli/session.h"
#include "clients/cpp/client.h"

namespace sandboxd::cli {
namespace {

// A shell puts the word on the command line as it is.
bool NeedsNoQuotes(std::string_view word) { return IsMadeOf(word, "._-"); }

// Offers a sandbox by its name, and by its id if it has none or an id has been begun.
absl::Status AddSandboxChoices(std::string_view begun, Choices& choices) {
  std::vector<std::string> listing = choices.global_flags;
  listing.emplace_back("ls");
  ASSIGN_OR_RETURN(const Arguments arguments, ParseCommandLine(std::move(listing)));
  ASSIGN_OR_RETURN(const client::Client client, ConnectBriefly(arguments));
  ASSIGN_OR_RETURN(const v1::ListSandboxesResponse listed, client.ListSandboxes());
  for (const v1::Sandbox& sandbox : listed.sandboxes()) {
    const bool by_id = sandbox.name().empty() || begun.starts_with("sb-");
    const std::string& word = by_id ? sandbox.id() : sandbox.name();
    if (NeedsNoQuotes(word)) choices.words.emplace(word, "A sandbox");
  }
  return absl::OkStatus();
}

}  // namespace

std::string Complete(std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  const std::string begun = std::move(words.back());
  words.pop_back();
  Choices choices = SuggestWords(words, begun);
  // A message would land in the line that is being typed.
  if (choices.takes_sandbox) AddSandboxChoices(begun, choices).IgnoreError();
  std::string lines;
  for (const auto& [word, help] : choices.words) {
    if (word.starts_with(begun)) {
      absl::StrAppend(&lines, word, "\t", help.substr(0, help.find('\n')), "\n");
    }
  }
  return lines;
}

}  // namespace sandboxd::cli
