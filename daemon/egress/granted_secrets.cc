#include "daemon/egress/granted_secrets.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

template <typename... Parts>
absl::Status Clash(const Credential& one, const Credential& other, const Parts&... wanted) {
  return Error(Reason::kInvalidArgument, "the secrets ", Quoted(one.binding().name), " and ",
               Quoted(other.binding().name), " both want ", wanted...,
               "; grant only one of them to a sandbox");
}

bool ShareHeader(const Credential& one, const Credential& other) {
  return absl::EqualsIgnoreCase(one.header_name(), other.header_name());
}

absl::Status CheckTogether(const Credential& one, const Credential& other) {
  if (one.binding().variable == other.binding().variable) {
    return Clash(one, other, "the variable ", one.binding().variable);
  }
  if (!ShareHeader(one, other)) return absl::OkStatus();
  for (const HostPattern& host : one.hosts()) {
    if (std::ranges::any_of(other.hosts(), [&](const auto& its) { return host.Overlaps(its); })) {
      return Clash(one, other, "the header ", one.header_name(), " for ", host.text());
    }
  }
  return absl::OkStatus();
}

}  // namespace

GrantedSecrets::GrantedSecrets(SecretStore& store, std::string tenant,
                               std::vector<std::string> names)
    : store_(store), tenant_(std::move(tenant)), names_(std::move(names)) {
  std::ranges::sort(names_);
  names_.erase(std::ranges::unique(names_).begin(), names_.end());
}

absl::StatusOr<Environment> GrantedSecrets::Placeholders() const {
  Environment variables;
  std::vector<std::shared_ptr<const Credential>> earlier;
  for (const std::string& name : names_) {
    ASSIGN_OR_RETURN(std::shared_ptr<const Credential> credential, store_.Find(tenant_, name));
    for (const auto& other : earlier) RETURN_IF_ERROR(CheckTogether(*other, *credential));
    variables.emplace(credential->binding().variable, credential->binding().placeholder);
    earlier.push_back(std::move(credential));
  }
  return variables;
}

std::vector<HostPattern> GrantedSecrets::Hosts() const {
  std::vector<HostPattern> hosts;
  for (const std::string& name : names_) {
    const auto credential = store_.Find(tenant_, name);
    if (!credential.ok()) continue;
    hosts.insert(hosts.end(), (*credential)->hosts().begin(), (*credential)->hosts().end());
  }
  return hosts;
}

absl::StatusOr<std::vector<std::shared_ptr<const Credential>>> GrantedSecrets::For(
    const Destination& destination) const {
  std::vector<std::shared_ptr<const Credential>> bound = BoundTo(destination);
  for (auto one = bound.begin(); one != bound.end(); ++one) {
    RETURN_IF_ERROR((*one)->header_value());
    for (auto other = bound.begin(); other != one; ++other) {
      if (ShareHeader(**one, **other)) {
        return Clash(**other, **one, "the header ", (*one)->header_name());
      }
    }
  }
  return bound;
}

std::vector<std::shared_ptr<const Credential>> GrantedSecrets::BoundTo(
    const Destination& destination) const {
  std::vector<std::shared_ptr<const Credential>> bound;
  for (const std::string& name : names_) {
    auto credential = store_.Find(tenant_, name);
    if (credential.ok() && (*credential)->IsFor(destination.host.text(), destination.port)) {
      bound.push_back(*std::move(credential));
    }
  }
  return bound;
}

}  // namespace sandboxd
