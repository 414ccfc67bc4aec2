#include "clients/cli/usage_report.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "clients/cli/table.h"
#include "clients/cpp/usage.h"

namespace sandboxd::cli {
namespace {

std::string InHours(double seconds) { return absl::StrFormat("%.3f", seconds / 3600); }

std::string DescribeReport(const v1::ReportUsageResponse& report, bool by_day) {
  constexpr double kGibibyte = 1U << 30U;
  Table rows = {{"DAY", "TENANT", "BACKEND", "CREATED", "RUNNING_H", "PAUSED_H", "CPU_H",
                 "MEMORY_GIB_H", "DISK_GIB_H", "GPU_H", "COMMANDS", "SENT", "RECEIVED"}};
  for (const v1::UsageRow& row : report.rows()) {
    rows.push_back({row.day(), row.tenant(), row.backend(), absl::StrCat(row.sandboxes_created()),
                    InHours(row.running_seconds()), InHours(row.paused_seconds()),
                    InHours(row.reserved_cpu_seconds()),
                    InHours(row.reserved_memory_byte_seconds() / kGibibyte),
                    InHours(row.reserved_disk_byte_seconds() / kGibibyte),
                    InHours(row.reserved_gpu_seconds()), absl::StrCat(row.commands()),
                    FormatSize(row.egress_sent_bytes()), FormatSize(row.egress_received_bytes())});
  }
  if (!by_day) {
    for (auto& row : rows) row.erase(row.begin());
  }
  return FormatTable(std::move(rows));
}

}  // namespace

absl::Status PrintUsageReport(const client::Client& client, const Arguments& arguments) {
  v1::ReportUsageRequest request;
  request.set_tenant(arguments.tenant);
  request.set_all_tenants(arguments.all);
  request.set_first_day(arguments.report.first_day);
  request.set_last_day(arguments.report.last_day);
  request.set_by_day(arguments.report.by_day);
  ASSIGN_OR_RETURN(const v1::ReportUsageResponse report, client::ReportUsage(client, request));
  return arguments.json ? PrintJson(report) : Print(DescribeReport(report, request.by_day()));
}

}  // namespace sandboxd::cli
