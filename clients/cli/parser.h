// Flags and subcommands. The only part of sandboxctl that sees CLI11, which is slow to compile.

#ifndef CLIENTS_CLI_PARSER_H_
#define CLIENTS_CLI_PARSER_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "clients/cli/arguments.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
class Option;
}  // namespace CLI

namespace sandboxd::cli {

// A flag or a positional argument.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  void Require();
  void Exclude(Flag other);

 private:
  CLI::Option* option_;
};

// Adds to one command. `names` is such as "-u,--user", or "ID" for a positional argument. `parse`
// turns a std::string_view into an absl::StatusOr of the value.
class Flags {
 public:
  using Store = std::function<absl::Status(std::string_view)>;

  Flags(CLI::App& app, Action& chosen) : app_(&app), chosen_(&chosen) {}

  // A subcommand, which selects `action`. `usage` follows its flags in the help.
  Flags Command(Action action, const std::string& name, const std::string& help,
                const std::string& usage = "");

  // A subcommand that is called both `ls` and `list`.
  Flags ListCommand(Action action, const std::string& help);

  // A subcommand that sets `field` to `text`, which must outlive the parser.
  void Text(const std::string& name, const std::string& help, std::string_view text,
            std::string& field);

  template <typename Field, typename Parse>
  Flag Add(const std::string& names, const std::string& type, Field& field, Parse parse,
           const std::string& help) {
    return Once(names, type, help, [&field, parse](std::string_view text) -> absl::Status {
      ASSIGN_OR_RETURN(field, parse(text));
      return absl::OkStatus();
    });
  }

  // A flag that may be repeated.
  template <typename Item, typename Parse>
  Flag AddList(const std::string& names, const std::string& type, std::vector<Item>& list,
               Parse parse, const std::string& help) {
    return Each(names, type, help, [&list, parse](std::string_view text) -> absl::Status {
      ASSIGN_OR_RETURN(Item item, parse(text));
      list.push_back(std::move(item));
      return absl::OkStatus();
    });
  }

  Flag Switch(const std::string& names, bool& field, const std::string& help);

  // A flag that may be repeated, and takes KEY=VALUE.
  void Pairs(const std::string& names, std::map<std::string, std::string>& pairs,
             const std::string& help);

  // All positional arguments.
  Flag Rest(const std::string& name, std::vector<std::string>& words, const std::string& help);

  // Calls `store` each time that the flag is given.
  Flag Each(const std::string& names, const std::string& type, const std::string& help,
            Store store);

 private:
  CLI::Option* Define(const std::string& names, const std::string& type, const std::string& help,
                      Store store);
  Flag Once(const std::string& names, const std::string& type, const std::string& help,
            Store store);

  CLI::App* app_;
  Action* chosen_;
};

// What can stand at one place of a command line.
struct Choices {
  std::map<std::string, std::string> words;  // Commands or flags, each with its help.
  bool takes_sandbox = false;
  std::vector<std::string> global_flags;  // Those that came before, with their values.
};

class Parser {
 public:
  struct Result {
    std::string help;  // Or the version, if that is all that was asked for.
    std::string error;
    std::optional<std::string> stray;  // The first word that nothing took.
    std::string command;               // Such as "sandboxctl token create".
  };

  Parser(const std::string& name, std::string_view version, const std::string& description,
         const std::string& footer);
  ~Parser();

  // Flags of the program itself may also follow a command.
  Flags flags(Action& chosen) { return {*app_, chosen}; }

  Result Parse(std::vector<std::string> words);

  // What can follow the words `before`, in a word that starts as `begun` does.
  Choices Suggest(const std::vector<std::string>& before, std::string_view begun) const;

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_PARSER_H_
