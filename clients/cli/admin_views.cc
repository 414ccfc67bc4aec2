#include "clients/cli/admin_views.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "clients/cli/cells.h"
#include "clients/cli/table.h"

namespace sandboxd::cli {
namespace {

// What is used, and after a slash the quota.
struct Shares {
  explicit Shares(const v1::Tenant& tenant) {
    const v1::Quota& used = tenant.used();
    const v1::Quota& quota = tenant.quota();
    sandboxes = absl::StrCat(used.sandboxes(), "/", Count(quota.sandboxes()));
    cpus = absl::StrCat(used.cpus(), "/", Count(quota.cpus()));
    memory = absl::StrCat(FormatSize(used.memory_bytes()), "/", Limit(quota.memory_bytes()));
    disk = absl::StrCat(FormatSize(used.disk_bytes()), "/", Limit(quota.disk_bytes()));
  }

  std::string sandboxes;
  std::string cpus;
  std::string memory;
  std::string disk;
};

std::string DefinedIn(bool defined_in_config) { return defined_in_config ? "config" : "api"; }

std::string SchemeOf(const v1::Secret& secret) {
  if (secret.scheme() == v1::SECRET_SCHEME_BASIC) return "basic:" + secret.username();
  if (secret.scheme() == v1::SECRET_SCHEME_HEADER) return "header:" + secret.header();
  return Word(secret.scheme());
}

}  // namespace

std::string Describe(const v1::GetCallerResponse& caller) {
  Table rows = {{"caller", caller.name()},
                {"tenant", caller.tenant()},
                {"roles", Words<v1::Role>(caller.roles(), ",")}};
  if (!caller.sandbox_id().empty()) rows.push_back({"sandbox", caller.sandbox_id()});
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::Tenant& tenant) {
  const Shares shares(tenant);
  const v1::IsolationTier tier = tenant.minimum_tier();
  return FormatTable({
      {"name", tenant.name()},
      {"source", DefinedIn(tenant.defined_in_config())},
      {"sandboxes", shares.sandboxes},
      {"cpus", shares.cpus},
      {"memory", shares.memory},
      {"disk", shares.disk},
      {"backends",
       tenant.backends().empty() ? "the default" : absl::StrJoin(tenant.backends(), ",")},
      {"secrets", absl::StrJoin(tenant.secrets(), ",")},
      {"min tier", tier == v1::ISOLATION_TIER_UNSPECIFIED ? "any" : Word(tier)},
      {"allow native", tenant.allow_native() ? "yes" : "no"},
  });
}

std::string Describe(const v1::ListTenantsResponse& list) {
  Table rows = {{"NAME", "SOURCE", "SANDBOXES", "CPUS", "MEMORY", "DISK"}};
  for (const v1::Tenant& tenant : list.tenants()) {
    const Shares shares(tenant);
    rows.push_back({tenant.name(), DefinedIn(tenant.defined_in_config()), shares.sandboxes,
                    shares.cpus, shares.memory, shares.disk});
  }
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::ListTokensResponse& list) {
  Table rows = {{"ID", "TENANT", "ROLES", "SANDBOX", "CREATOR", "EXPIRES", "DESCRIPTION"}};
  for (const v1::Token& token : list.tokens()) {
    rows.push_back({token.id(), token.tenant(), Words<v1::Role>(token.roles(), ","),
                    token.sandbox_id(), token.creator(), Date(token.expire_time()),
                    token.description()});
  }
  return FormatTable(std::move(rows));
}

std::string Describe(const v1::ListSecretsResponse& list) {
  Table rows = {{"NAME", "SOURCE", "SCHEME", "VARIABLE", "HOSTS"}};
  for (const v1::Secret& secret : list.secrets()) {
    rows.push_back({secret.name(), DefinedIn(secret.defined_in_config()), SchemeOf(secret),
                    secret.variable(), absl::StrJoin(secret.hosts(), ",")});
  }
  return FormatTable(std::move(rows));
}

}  // namespace sandboxd::cli
