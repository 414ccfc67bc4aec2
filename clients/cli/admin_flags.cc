#include "clients/cli/admin_flags.h"

#include <cstdint>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "clients/cli/flag_values.h"

namespace sandboxd::cli {
namespace {

template <typename Number, absl::StatusOr<Number> (*kParse)(std::string_view)>
absl::StatusOr<Number> OrUnlimited(std::string_view text) {
  if (absl::EqualsIgnoreCase(text, "unlimited")) return Number{0};
  absl::StatusOr<Number> bound = kParse(text);
  if (bound.ok()) return bound;
  return absl::InvalidArgumentError(
      absl::StrCat(bound.status().message(), "; for no bound, say unlimited"));
}

absl::StatusOr<std::string> ParseTenantTier(std::string_view text) {
  return ParseChoice(text, {"any", "none", "container", "gvisor", "microvm"});
}

absl::StatusOr<std::string> ParseRole(std::string_view text) {
  return ParseChoice(text, {"user", "approver", "admin"});
}

absl::StatusOr<std::string> ParseScheme(std::string_view text) {
  return ParseChoice(text, {"bearer", "basic", "header"});
}

absl::StatusOr<uint32_t> ParseRecordCount(std::string_view text) {
  uint32_t count = 0;
  if (absl::SimpleAtoi(text, &count)) return count;
  return absl::InvalidArgumentError(Quoted(text) + " is not a number of records");
}

// The text may be the token itself, so it is not repeated.
absl::StatusOr<std::string> ParseTokenId(std::string_view text) {
  if (text.starts_with("tk-")) return std::string(text);
  return absl::InvalidArgumentError(
      "a token's id starts with tk-; `sandboxctl token ls` lists them");
}

void DefineApprovals(Flags program, Arguments& to) {
  const auto sandbox = [&](Flags flags) {
    flags.Add("--sandbox", "ID", to.sandbox_id, ParseText, "Only those of this sandbox");
    return flags;
  };
  const auto listing = [&](Flags flags) {
    sandbox(flags).Switch("-a,--all", to.all, "Also those that were settled lately");
    return flags;
  };
  Flags approvals = listing(
      program.Command(Action::kListApprovals, "approvals", "List and decide what rules hold"));
  const auto one = [&](Action action, const std::string& name, const std::string& help) {
    Flags flags = approvals.Command(action, name, help);
    flags.Add("APPROVAL", "", to.approval_id, ParseText, "Its id").Require();
    if (action == Action::kShowApproval) return flags;
    flags.Add("-m,--comment", "TEXT", to.comment, ParseText,
              "For the audit trail, and after a denial for the requester");
    return flags;
  };
  listing(approvals.ListCommand(Action::kListApprovals, "Show all that is pending; the default"));
  sandbox(approvals.Command(Action::kWatchApprovals, "watch", "The same, and then each change"));
  one(Action::kShowApproval, "show", "Show one approval");
  one(Action::kApprove, "approve", "Let an action go ahead")
      .Add("--remember", "DURATION", to.remember, ParseTimeout,
           "Also the very same action in that sandbox, for this long");
  one(Action::kDeny, "deny", "Refuse an action");
}

void DefineAudit(Flags program, Arguments& to) {
  Flags audit = program.Command(Action::kNone, "audit", "Read and check the audit trail");
  audit.Command(Action::kVerifyAudit, "verify", "Exit with 1 if the trail was tampered with");
  Flags tail = audit.Command(Action::kTailAudit, "tail", "Print the newest records");
  Flag last = tail.Add("-n,--lines", "COUNT", to.audit.last, ParseRecordCount,
                       "This many; 10 by default, or all with --since");
  last.Exclude(tail.Switch("-a,--all", to.all, "All that are kept"));
  tail.Switch("-f,--follow", to.audit.follow, "Go on with new records");
  tail.Add("--sandbox", "ID", to.sandbox_id, ParseText, "Only those of this sandbox");
  tail.Add("--tenant", "NAME", to.tenant, ParseText, "Only those of this tenant");
  tail.Add("--caller", "NAME", to.audit.caller, ParseText, "Only those of a caller, such as uid:0");
  tail.AddList("--action", "ACTION", to.audit.actions, ParseText,
               "Such as exec, or file for all of file.*");
  tail.AddList("--outcome", "OUTCOME", to.audit.outcomes, ParseText, "Such as denied");
  tail.Add("--since", "WHEN", to.audit.since, ParseMoment,
           "Such as 10m, 2026-01-31 or 2026-01-31T12:00:00Z");
}

void DefineTenantSettings(Flags flags, TenantArguments& to) {
  flags.Add("--sandboxes", "COUNT", to.sandboxes, OrUnlimited<uint32_t, ParseCount>,
            "The most sandboxes at once, or unlimited");
  flags.Add("--cpus", "CORES", to.cpus, OrUnlimited<double, ParseCores>,
            "The sum of their CPU limits, or unlimited");
  flags.Add("--memory", "SIZE", to.memory_bytes, OrUnlimited<uint64_t, ParseLimit>,
            "The sum of their memory limits, or unlimited");
  flags.Add("--disk", "SIZE", to.disk_bytes, OrUnlimited<uint64_t, ParseLimit>,
            "The sum of their disk limits, or unlimited");
  Flag backends =
      flags.AddList("--backend", "NAME", to.backends, ParseText, "A backend that it may use, or *");
  backends.Exclude(flags.Switch("--no-backends", to.no_backends, "Only the default backend"));
  Flag secrets = flags.AddList("--secret", "NAME", to.secrets, ParseText,
                               "A secret of the config that it may use");
  secrets.Exclude(flags.Switch("--no-secrets", to.no_secrets, "None but those that name it"));
  flags.Add("--min-tier", "TIER", to.minimum_tier, ParseTenantTier,
            "The least isolation: any, none, container, gvisor or microvm");
  Flag native =
      flags.Switch("--allow-native", to.native, "Let it use --native, which can weaken isolation");
  native.Exclude(flags.Switch("--no-allow-native", to.no_native, "Do not"));
}

void DefineTenants(Flags program, Arguments& to) {
  Flags tenant = program.Command(Action::kNone, "tenant", "Manage tenants");
  const auto one = [&](Action action, const std::string& name, const std::string& help) {
    Flags flags = tenant.Command(action, name, help);
    flags.Add("NAME", "", to.tenant, ParseText, "The tenant's name").Require();
    return flags;
  };
  DefineTenantSettings(one(Action::kCreateTenant, "create", "Make a tenant"), to.tenant_settings);
  one(Action::kGetTenant, "get", "Describe a tenant, with what it uses");
  tenant.ListCommand(Action::kListTenants, "List tenants");
  DefineTenantSettings(one(Action::kUpdateTenant, "update", "Change the settings that are given"),
                       to.tenant_settings);
  one(Action::kRemoveTenant, "rm", "Delete a tenant with its sandboxes, tokens and secrets");
  Flags usage = tenant.Command(Action::kReportUsage, "usage", "Add up what a tenant has used");
  Flag name = usage.Add("NAME", "", to.tenant, ParseText, "The tenant; your own by default");
  name.Exclude(usage.Switch("-a,--all", to.all, "Every tenant, also those that were deleted"));
  usage.Add("--from", "DAY", to.report.first_day, ParseText, "From this day in UTC, as 2026-01-31");
  usage.Add("--to", "DAY", to.report.last_day, ParseText, "Up to and including this day");
  usage.Switch("--by-day", to.report.by_day, "A row for each day");
}

void DefineTokens(Flags program, Arguments& to) {
  Flags token = program.Command(Action::kNone, "token", "Manage bearer tokens");
  Flags create = token.Command(Action::kCreateToken, "create", "Make a token and print it, once");
  create.Add("--tenant", "NAME", to.tenant, ParseText, "Its tenant; your own by default");
  create.AddList("--role", "ROLE", to.roles, ParseRole, "user, the default, approver or admin");
  create.Add("--sandbox", "ID", to.sandbox_id, ParseText, "Limit it to this sandbox");
  create.Add("--ttl", "DURATION", to.ttl, ParseTimeout, "How long it lasts; 30d by default");
  create.Add("--description", "TEXT", to.description, ParseText, "What it is for");
  token.ListCommand(Action::kListTokens, "List tokens, without their text")
      .Add("--tenant", "NAME", to.tenant, ParseText, "Only those of this tenant");
  token.Command(Action::kRevokeToken, "revoke", "End a token and its open calls")
      .Add("TOKEN_ID", "", to.token_id, ParseTokenId, "Its id, not its text")
      .Require();
}

void DefineSecrets(Flags program, Arguments& to) {
  Flags secret = program.Command(Action::kNone, "secret", "Manage secrets");
  const auto owned = [&](Flags flags) {
    flags.Add("--tenant", "NAME", to.tenant, ParseText, "The tenant; your own by default");
    return flags;
  };
  const auto one = [&](Action action, const std::string& name, const std::string& help) {
    Flags flags = owned(secret.Command(action, name, help));
    flags.Add("NAME", "", to.name, ParseText, "The secret's name").Require();
    return flags;
  };
  Flags put =
      one(Action::kPutSecret, "put", "Set a secret from stdin; with no --host, only its value");
  SecretArguments& described = to.secret;
  put.Add("--from-file", "FILE", described.value_file, ParseText, "Read the value from here");
  put.AddList("--host", "HOST[:PORT]", described.hosts, ParseText, "A host that gets it");
  put.Add("--scheme", "SCHEME", described.scheme, ParseScheme,
          "bearer, the default, basic or header");
  put.Add("--username", "NAME", described.username, ParseText, "Send it as this user's password");
  put.Add("--header", "NAME", described.header, ParseText, "Send it in this header");
  put.Add("--variable", "NAME", described.variable, ParseText,
          "The variable for its placeholder; NAME in capitals by default");
  put.Add("--placeholder", "TEXT", described.placeholder, ParseText, "What a sandbox sees of it");
  owned(secret.ListCommand(Action::kListSecrets, "List secrets, without their values"));
  one(Action::kRemoveSecret, "rm", "Delete a secret");
}

}  // namespace

void DefineAdminCommands(Flags program, Arguments& to) {
  DefineApprovals(program, to);
  DefineAudit(program, to);
  program.Command(Action::kWhoAmI, "whoami", "Show who the daemon takes you to be");
  DefineTenants(program, to);
  DefineTokens(program, to);
  DefineSecrets(program, to);
}

std::string FindAdminConflict(const Arguments& arguments) {
  // The flags of a bare `approvals` are also accepted after its subcommands.
  const bool names_one = !arguments.approval_id.empty();
  if (arguments.all && (names_one || arguments.action == Action::kWatchApprovals)) {
    return "--all applies only to listing";
  }
  if (names_one && !arguments.sandbox_id.empty()) return "--sandbox applies only to listing";

  const SecretArguments& secret = arguments.secret;
  if (secret.hosts.empty() && !absl::StrCat(secret.scheme, secret.username, secret.header,
                                            secret.variable, secret.placeholder)
                                   .empty()) {
    return "these flags describe the secret anew, so it needs --host too";
  }
  return "";
}

}  // namespace sandboxd::cli
