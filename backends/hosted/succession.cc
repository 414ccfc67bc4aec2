#include "backends/hosted/succession.h"

#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "backends/guest/client/remote_call.h"
#include "backends/hosted/launch.h"
#include "backends/system/random.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

// An entry of the ledger is this version, and then the pad in hex.
constexpr std::string_view kPadVersion = "1 ";

std::string VariablesPath() { return absl::StrCat(kGuestFolder, "/variables"); }

std::string Masked(std::string bytes, std::string_view pad) {
  bytes.resize(pad.size());
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(bytes[i] ^ pad[i]);
  return bytes;
}

std::string NewEntry(size_t pad_bytes) {
  std::string entry(kPadVersion);
  for (size_t at = 0; at < pad_bytes; at += 128) entry += RandomHex(256);
  entry.resize(kPadVersion.size() + (2 * pad_bytes));
  return entry;
}

std::string PadIn(std::string_view entry) {
  std::string pad;
  const bool is_whole =
      absl::ConsumePrefix(&entry, kPadVersion) && absl::HexStringToBytes(entry, &pad);
  return is_whole ? pad : "";
}

}  // namespace

Succession::Succession(std::shared_ptr<Site> site, SandboxSpec spec, Ledger& ledger)
    : site_(std::move(site)), spec_(std::move(spec)), ledger_(ledger) {
  spec_.environment.clear();
}

Task<absl::Status> Succession::Recall() {
  CO_ASSIGN_OR_RETURN(const std::string entry, co_await ledger_.Get(site_->id));
  pad_ = PadIn(entry);
  AdmitCommandsUnlessDue();
  co_return absl::OkStatus();
}

Task<absl::StatusOr<bool>> Succession::Prepare(GuestLink& link) {
  if (is_due()) co_return true;
  if (site_->command_calls > 0) co_return false;
  site_->bars_commands = true;
  const absl::Cleanup admit = [this] { AdmitCommandsUnlessDue(); };
  CO_ASSIGN_OR_RETURN(const Usage usage, co_await CallGuest(link, MeasureUsageCall()));
  if (usage.processes > 0) co_return false;
  CO_ASSIGN_OR_RETURN(const Environment variables, co_await CallGuest(link, ReadEnvironmentCall()));
  const std::string plain = Encode(variables);
  const std::string entry = NewEntry(plain.size());
  const std::string masked = Masked(plain, PadIn(entry));
  CO_RETURN_IF_ERROR(co_await site_->machine->Upload(VariablesPath(), masked));
  CO_RETURN_IF_ERROR(co_await ledger_.Put(site_->id, entry));
  pad_ = PadIn(entry);
  co_return true;
}

Task<absl::Status> Succession::Start(GuestLink& link) {
  CO_ASSIGN_OR_RETURN(std::string masked, co_await site_->machine->Download(VariablesPath()));
  const bool fits = masked.size() == pad_.size();
  std::optional<Environment> variables = Decode<Environment>(Masked(std::move(masked), pad_));
  if (!fits || !variables) co_return Error(Reason::kBackendFailed, VariablesPath(), " is damaged");
  CO_ASSIGN_OR_RETURN(const Linked linked, co_await Launch(site_));
  GuestConfig config = GuestConfigFor(spec_, site_->config.traits, linked, kBackstopWhilePaused);
  config.environment = *std::move(variables);
  link.ExpectSuccessor(std::move(config));
  co_return absl::OkStatus();
}

Task<absl::Status> Succession::Finish() {
  CO_RETURN_IF_ERROR(co_await ledger_.Erase(site_->id));
  pad_.clear();
  AdmitCommandsUnlessDue();
  co_return absl::OkStatus();
}

void Succession::AdmitCommandsUnlessDue() {
  site_->bars_commands = is_due();
  site_->changed.NotifyAll();
}

}  // namespace sandboxd::hosted
