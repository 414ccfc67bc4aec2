#ifndef CLIENTS_CPP_USAGE_H_
#define CLIENTS_CPP_USAGE_H_

#include "absl/status/statusor.h"
#include "clients/cpp/client.h"
#include "sandboxd/v1/usage.pb.h"

namespace sandboxd::client {

// What tenants have used. All pages.
inline absl::StatusOr<v1::ReportUsageResponse> ReportUsage(
    const Client& client, const v1::ReportUsageRequest& request = {}) {
  return client.connection().CallForAllPages<v1::ReportUsageResponse>(request);
}

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_USAGE_H_
