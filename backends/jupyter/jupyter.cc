#include "backends/jupyter/jupyter.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

// NOLINTNEXTLINE(readability-identifier-naming): made by embed.bzl.
extern "C" const char sandboxd_jupyter_adapter_begin[], sandboxd_jupyter_adapter_end[];

namespace sandboxd::jupyter {

absl::Status OfferContexts(Settings& table, uint16_t port, hosted::Traits& traits) {
  ASSIGN_OR_RETURN(const bool wanted, table.GetBool("provider_contexts", true));
  const std::string_view source(sandboxd_jupyter_adapter_begin, sandboxd_jupyter_adapter_end);
  if (wanted) traits.interpreter_adapters["python"] = absl::StrCat(source, "PORT = ", port, "\n");
  return absl::OkStatus();
}

}  // namespace sandboxd::jupyter
