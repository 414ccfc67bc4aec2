#include "daemon/auth/tenant_rules.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxNameBytes = 63;
constexpr size_t kMaxListItems = 256;

bool IsName(std::string_view name) {
  return IsMadeOf(name, "_-", kMaxNameBytes) && absl::ascii_isalnum(name.front());
}

}  // namespace

bool IsTenantName(std::string_view name) {
  return IsName(name) && std::ranges::none_of(name, absl::ascii_isupper);
}

absl::Status CheckTenant(
    const Tenant& tenant,
    absl::FunctionRef<absl::Status(std::string_view field, std::string_view why)> invalid) {
  if (!IsTenantName(tenant.name)) {
    return invalid("name", absl::StrCat(Quoted(tenant.name), " ", kTenantNameRule));
  }
  if (!std::isfinite(tenant.quota.cpus) || tenant.quota.cpus < 0) {
    return invalid("quota", "has cpus that are neither a positive number nor 0, for no bound");
  }
  for (const auto& [field, names] :
       {std::pair{"backends", &tenant.backends}, {"secrets", &tenant.secrets}}) {
    if (names->size() > kMaxListItems) {
      return invalid(field, absl::StrCat("may have at most ", kMaxListItems, " items"));
    }
  }
  for (const std::string& name : tenant.backends) {
    if (name != kEveryBackend && !IsTenantName(name)) {
      return invalid("backends", absl::StrCat("has ", Quoted(name),
                                              ", which is neither * nor a name in lowercase"));
    }
  }
  for (const std::string& name : tenant.secrets) {
    if (!IsName(name)) {
      return invalid("secrets", absl::StrCat("has ", Quoted(name), ", which is no secret's name"));
    }
  }
  return absl::OkStatus();
}

}  // namespace sandboxd
