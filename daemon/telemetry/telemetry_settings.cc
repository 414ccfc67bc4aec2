#include "daemon/telemetry/telemetry_settings.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

namespace sandboxd {
namespace {

// Adds OTLP's usual path to a URL that has none.
absl::StatusOr<std::string> ReadEndpoint(Settings& table) {
  ASSIGN_OR_RETURN(const std::string url, table.GetString("endpoint", ""));
  if (url.empty()) return "";
  const size_t scheme_end = std::min(url.find("://"), url.size());
  const std::string scheme = absl::AsciiStrToLower(url.substr(0, scheme_end));
  const std::string rest = url.substr(std::min(scheme_end + 3, url.size()));
  const std::string authority = rest.substr(0, rest.find('/'));
  if ((scheme != "http" && scheme != "https") || authority.empty() ||
      !std::ranges::all_of(url, absl::ascii_isgraph)) {
    return table.Invalid("endpoint",
                         "must be the URL of an OTLP/HTTP receiver, such as "
                         "\"http://localhost:4318\"");
  }
  if (url.find_first_of("@?#") != std::string::npos) {
    return table.Invalid("endpoint",
                         "must have no user, query or fragment; put keys in tracing.headers_file");
  }
  const bool has_path = absl::StripSuffix(rest, "/") != authority;
  return absl::StrCat(scheme, "://", has_path ? rest : absl::StrCat(authority, "/v1/traces"));
}

absl::Status ReadTracing(Settings& table, TracingSettings& tracing) {
  ASSIGN_OR_RETURN(tracing.endpoint, ReadEndpoint(table));
  ASSIGN_OR_RETURN(tracing.service_name, table.GetString("service_name", tracing.service_name));
  if (tracing.service_name.empty()) return table.Invalid("service_name", "must not be empty");
  ASSIGN_OR_RETURN(tracing.sample_ratio, table.GetNumber("sample_ratio", tracing.sample_ratio));
  const bool is_share = tracing.sample_ratio >= 0 && tracing.sample_ratio <= 1;
  if (!is_share) return table.Invalid("sample_ratio", "must be from 0 to 1");
  ASSIGN_OR_RETURN(tracing.queue, table.GetInteger("queue", tracing.queue, 16, 1'000'000));
  ASSIGN_OR_RETURN(tracing.headers_file,
                   table.GetPath("headers_file", "", std::filesystem::path()));
  ASSIGN_OR_RETURN(tracing.ca_file, table.GetPath("ca_file", "", std::filesystem::path()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TelemetrySettings> ReadTelemetrySettings(Settings& top) {
  TelemetrySettings settings;
  Settings& metrics = top.Table("metrics");
  ASSIGN_OR_RETURN(const std::string listen, metrics.GetString("listen", ""));
  if (!listen.empty()) {
    settings.metrics_listen = ParseTcpAddress(listen);
    if (!settings.metrics_listen) {
      return metrics.Invalid("listen", "must be HOST:PORT, such as \"localhost:9464\"");
    }
  }
  RETURN_IF_ERROR(ReadTracing(top.Table("tracing"), settings.tracing));
  Settings& usage = top.Table("usage");
  ASSIGN_OR_RETURN(settings.keep_usage, usage.GetDuration("keep", settings.keep_usage));
  if (settings.keep_usage < std::chrono::days(1) || settings.keep_usage > std::chrono::days(3650)) {
    return usage.Invalid("keep", "must be from 1d to 3650d");
  }
  return settings;
}

}  // namespace sandboxd
