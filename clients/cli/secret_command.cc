#include "clients/cli/secret_command.h"

#include <termios.h>
#include <unistd.h>

#include <array>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "clients/cli/cells.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "clients/cpp/admin.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kMaxInputBytes = 64 << 10;
constexpr size_t kTerminalLineBytes = 4096;  // Linux silently drops the rest of a longer line.

absl::StatusOr<std::string> AskUnseen(const termios& before, const std::stop_token& stop) {
  termios unseen = before;
  unseen.c_lflag = (unseen.c_lflag & ~ECHO) | ECHONL | ICANON;
  if (tcsetattr(STDIN_FILENO, TCSANOW, &unseen) != 0) return FileError("silence", "the terminal");
  // Flushing keeps further lines of a paste from the shell.
  const absl::Cleanup restore = [&] { tcsetattr(STDIN_FILENO, TCSAFLUSH, &before); };
  RETURN_IF_ERROR(WriteAll(STDERR_FILENO, "Value (not shown): ", stop));
  std::array<char, kTerminalLineBytes> buffer = {};
  ASSIGN_OR_RETURN(const std::string_view line, ReadSome(STDIN_FILENO, buffer, stop));
  if (line.size() < buffer.size()) return std::string(line);
  return absl::InvalidArgumentError("the value is too long for a terminal; use --from-file");
}

absl::StatusOr<std::string> ReadValue(const std::string& file, const std::stop_token& stop) {
  if (!file.empty()) return ReadTextFile(file, "the secret's file", kMaxInputBytes);
  if (termios terminal = {}; tcgetattr(STDIN_FILENO, &terminal) == 0)
    return AskUnseen(terminal, stop);
  std::string bytes;
  std::array<char, 4096> buffer = {};
  while (bytes.size() <= kMaxInputBytes) {
    ASSIGN_OR_RETURN(const std::string_view piece, ReadSome(STDIN_FILENO, buffer, stop));
    if (piece.empty()) break;
    bytes += piece;
  }
  return AsText(bytes, "stdin", kMaxInputBytes);
}

// Where and how it is sent: as the flags say, or with no --host as it is now.
absl::StatusOr<v1::Secret> Description(const client::Admin& admin, const Arguments& arguments) {
  const SecretArguments& given = arguments.secret;
  if (given.hosts.empty()) {
    ASSIGN_OR_RETURN(const v1::ListSecretsResponse list, admin.ListSecrets(arguments.tenant));
    for (const v1::Secret& secret : list.secrets()) {
      if (secret.name() != arguments.name) continue;
      if (!secret.defined_in_config()) return secret;
      return absl::InvalidArgumentError(
          absl::StrCat("the daemon's config defines the secret ", Quoted(arguments.name),
                       "; change it at its source, or give --host to put one in its place"));
    }
    return absl::InvalidArgumentError(
        absl::StrCat("there is no secret ", Quoted(arguments.name), " yet, so it needs --host"));
  }
  v1::Secret secret;
  secret.set_name(arguments.name);
  secret.mutable_hosts()->Assign(given.hosts.begin(), given.hosts.end());
  secret.set_scheme(FromWord<v1::SecretScheme>(given.scheme));
  secret.set_username(given.username);
  secret.set_header(given.header);
  secret.set_variable(given.variable);
  secret.set_placeholder(given.placeholder);
  return secret;
}

}  // namespace

absl::Status PutSecret(const client::Client& client, const Arguments& arguments,
                       const std::stop_token& stop) {
  const client::Admin admin(client.WithStop(stop));
  v1::PutSecretRequest request;
  request.set_tenant(arguments.tenant);
  ASSIGN_OR_RETURN(*request.mutable_secret(), Description(admin, arguments));
  ASSIGN_OR_RETURN(const std::string value, ReadValue(arguments.secret.value_file, stop));
  request.set_value(absl::StripAsciiWhitespace(value));
  if (request.value().empty()) {
    return absl::InvalidArgumentError("the value is empty; give it on stdin, or use --from-file");
  }
  ASSIGN_OR_RETURN(const v1::Secret stored, admin.PutSecret(request));
  return arguments.json ? PrintJson(stored) : absl::OkStatus();
}

}  // namespace sandboxd::cli
