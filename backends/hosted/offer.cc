#include "backends/hosted/offer.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "backends/guest/client/guest_offer.h"
#include "backends/hosted/errors.h"
#include "base/units.h"

namespace sandboxd::hosted {
namespace {

BackendCheck CheckOfAccess(const Config& config, const absl::Status& access) {
  if (access.ok()) {
    return {"access", CheckStatus::kOk, absl::StrCat(config.traits.url, " takes the credentials")};
  }
  const bool is_key = RefusalOf(access) == 401 || RefusalOf(access) == 403;
  return {"access", CheckStatus::kFailed, std::string(access.message()),
          is_key ? "give it a valid key, and restart the daemon"
                 : "see that this host can reach it, or change `url` or `proxy`",
          /*may_pass=*/!is_key};
}

BackendCheck CheckOfEgress(const Config& config) {
  const std::string& title = config.traits.title;
  if (!config.traits.capabilities.contains(Capability::kNetworkIsolation)) {
    return {"egress", CheckStatus::kDegraded, title + " cannot block a sandbox's network",
            "ask for the network mode UNRESTRICTED, or use another backend"};
  }
  return {"egress", CheckStatus::kOk,
          config.provider_firewall
              ? title +
                    "'s firewall lets plainly allowed hosts through, unrecorded; all else "
                    "goes through the daemon's proxy"
              : title + " blocks all; what is allowed goes through the daemon's proxy"};
}

BackendCheck CheckOfExpiry(const Traits& traits) {
  switch (traits.expiry) {
    case Expiry::kMovable:
      return {"expiry", CheckStatus::kOk, traits.title + "'s own expiry follows each lease"};
    case Expiry::kFixed:
      return {"expiry", CheckStatus::kOk,
              absl::StrCat(traits.title, " cannot extend a sandbox's life, so a lease ends ",
                           FormatDuration(traits.max_lifetime), " after the create at the latest")};
    case Expiry::kNone:
      break;
  }
  return {"expiry", CheckStatus::kDegraded, traits.title + " has no expiry for the daemon to set",
          "after a crash, start the daemon again, so that it removes what is left"};
}

}  // namespace

BackendOffer OfferOf(const Config& config, const absl::Status& access) {
  const Traits& traits = config.traits;
  BackendOffer offer = {traits.tier, traits.capabilities, config.missing};
  offer.capabilities.insert({Capability::kSurvivesRestart, Capability::kPorts});
  offer.capabilities.merge(GuestCapabilities(traits.tier));
  if (traits.capabilities.contains(Capability::kNetworkIsolation)) {
    offer.capabilities.insert(Capability::kEgress);
  }
  if (traits.capabilities.contains(Capability::kSnapshots) && !traits.snapshot_stops) {
    offer.capabilities.insert(Capability::kLiveSnapshots);
  }
  if (!traits.native_options.empty()) offer.capabilities.insert(Capability::kNativeOptions);
  if (!config.missing.empty()) return offer;
  offer.checks = {CheckOfAccess(config, access), CheckOfEgress(config), CheckOfExpiry(traits)};
  // sandboxctl knows this check by its name.
  offer.checks.push_back(
      {"billing", CheckStatus::kOk, traits.title + " bills each sandbox, so `doctor` makes none"});
  return offer;
}

}  // namespace sandboxd::hosted
