#include "clients/cli/parser.h"

#include <algorithm>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace sandboxd::cli {
namespace {

// The name of each argument, and the type of each flag, that is a sandbox.
constexpr std::string_view kSandboxPlaceholder = "ID";

const CLI::Option* FindFlag(const CLI::App* command, const std::string& name) {
  for (; command != nullptr; command = command->get_parent()) {
    if (const CLI::Option* flag = command->get_option_no_throw(name)) return flag;
  }
  return nullptr;
}

// The flag that `word` names, or the first of a cluster such as -itu that takes a value.
struct NamedFlag {
  const CLI::Option* flag = nullptr;
  bool awaits_value = false;
};

NamedFlag ReadFlag(const CLI::App* command, const std::string& word) {
  const auto takes_value = [](const CLI::Option* flag) {
    return flag != nullptr && flag->get_items_expected_max() > 0;
  };
  if (word.starts_with("--")) {
    const size_t equals = word.find('=');
    const CLI::Option* flag = FindFlag(command, word.substr(0, equals));
    return {flag, takes_value(flag) && equals == std::string::npos};
  }
  for (size_t i = 1; i < word.size(); ++i) {
    const CLI::Option* flag = FindFlag(command, {'-', word[i]});
    if (takes_value(flag)) return {flag, i + 1 == word.size()};
  }
  return {};
}

bool TakesSandboxAt(const CLI::App& command, size_t position) {
  for (const CLI::Option* option : command.get_options()) {
    if (!option->get_positional()) continue;
    if (position == 0 || option->get_items_expected_max() > 1) {
      return option->get_name() == kSandboxPlaceholder;
    }
    --position;
  }
  return false;
}

std::map<std::string, std::string> LongFlagsOf(const CLI::App* command) {
  std::map<std::string, std::string> flags;
  for (; command != nullptr; command = command->get_parent()) {
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) {
        flags.emplace("--" + name, option->get_description());
      }
    }
  }
  return flags;
}

}  // namespace

void Flag::Require() { option_->required(); }

void Flag::Exclude(Flag other) { option_->excludes(other.option_); }

Flags Flags::Command(Action action, const std::string& name, const std::string& help,
                     const std::string& usage) {
  CLI::App& command = *app_->add_subcommand(name, help);
  command.group("COMMANDS")->require_subcommand(0, 1);
  command.preparse_callback([chosen = chosen_, action](size_t) { *chosen = action; });
  if (!usage.empty()) {
    command.usage(absl::StrCat(app_->get_name(), " ", name, " [OPTIONS] ", usage));
  }
  return {command, *chosen_};
}

Flags Flags::ListCommand(Action action, const std::string& help) {
  const Flags list = Command(action, "ls", help);
  list.app_->alias("list");
  return list;
}

void Flags::Text(const std::string& name, const std::string& help, std::string_view text,
                 std::string& field) {
  Command(Action::kNone, name, help).app_->callback([text, &field] { field = text; });
}

void Flags::Pairs(const std::string& names, std::map<std::string, std::string>& pairs,
                  const std::string& help) {
  Each(names, "KEY=VALUE", help, [&pairs](std::string_view text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return absl::InvalidArgumentError(Quoted(text) + " does not have the form KEY=VALUE");
    }
    pairs[std::string(text.substr(0, equals))] = text.substr(equals + 1);
    return absl::OkStatus();
  });
}

Flag Flags::Switch(const std::string& names, bool& field, const std::string& help) {
  return Flag(app_->add_flag(names, field, help));
}

Flag Flags::Rest(const std::string& name, std::vector<std::string>& words,
                 const std::string& help) {
  return Flag(app_->add_option(name, words, help)->type_name(""));
}

Flag Flags::Each(const std::string& names, const std::string& type, const std::string& help,
                 Store store) {
  return Flag(
      Define(names, type, help + "; may be repeated", std::move(store))->trigger_on_parse());
}

Flag Flags::Once(const std::string& names, const std::string& type, const std::string& help,
                 Store store) {
  return Flag(Define(names, type, help, std::move(store)));
}

CLI::Option* Flags::Define(const std::string& names, const std::string& type,
                           const std::string& help, Store store) {
  const auto take = [store = std::move(store),
                     long_name = names.substr(names.rfind(',') + 1)](const std::string& text) {
    const absl::Status stored = store(text);
    if (!stored.ok()) throw CLI::ValidationError(long_name, std::string(stored.message()));
  };
  return app_->add_option_function<std::string>(names, take, help)->type_name(type);
}

Parser::Parser(const std::string& name, std::string_view version, const std::string& description,
               const std::string& footer)
    : app_(std::make_unique<CLI::App>(description, name)) {
  app_->fallthrough()->allow_extras()->require_subcommand(0, 1);
  app_->set_version_flag("--version", absl::StrCat(name, " ", version));
  app_->footer(footer);
}

Parser::~Parser() = default;

Parser::Result Parser::Parse(std::vector<std::string> words) {
  Result result;
  try {
    std::ranges::reverse(words);  // CLI11 takes them from the back.
    app_->parse(words);
  } catch (const CLI::CallForHelp&) {
    result.help = app_->help();
  } catch (const CLI::CallForVersion& version) {
    result.help = absl::StrCat(version.what(), "\n");
  } catch (const CLI::ParseError& error) {
    result.error = error.what();
  }
  const std::vector<std::string> extra = app_->remaining(/*recurse=*/true);
  if (!extra.empty()) result.stray = extra.front();
  result.command = app_->get_name();
  for (CLI::App* app = app_.get(); !app->get_subcommands().empty();) {
    app = app->get_subcommands().front();
    absl::StrAppend(&result.command, " ", app->get_name());
  }
  return result;
}

Choices Parser::Suggest(const std::vector<std::string>& before, std::string_view begun) const {
  const CLI::App* command = app_.get();
  Choices choices;
  NamedFlag last;
  size_t position = 0;
  for (const std::string& word : before) {
    if (word == "--") return {};
    if (last.awaits_value) {
      last.awaits_value = false;
    } else if (word.size() > 1 && word.starts_with('-')) {
      last = ReadFlag(command, word);
    } else {
      const CLI::App* next = position == 0 ? command->get_subcommand_no_throw(word) : nullptr;
      if (next == nullptr) ++position;
      if (next != nullptr) command = next;
      continue;
    }
    if (last.flag != nullptr && last.flag == app_->get_option_no_throw(last.flag->get_name())) {
      choices.global_flags.push_back(word);
    }
  }
  if (last.awaits_value) {
    choices.takes_sandbox = last.flag->get_type_name() == kSandboxPlaceholder;
  } else if (begun.starts_with('-')) {
    choices.words = LongFlagsOf(command);
  } else {
    choices.takes_sandbox = TakesSandboxAt(*command, position);
    for (const CLI::App* next : command->get_subcommands({})) {
      if (position == 0) choices.words.emplace(next->get_name(), next->get_description());
    }
  }
  return choices;
}

}  // namespace sandboxd::cli
