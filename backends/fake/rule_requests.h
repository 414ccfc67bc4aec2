// Checks the requests that add scripts and faults, and converts them.

#ifndef BACKENDS_FAKE_RULE_REQUESTS_H_
#define BACKENDS_FAKE_RULE_REQUESTS_H_

#include "absl/status/statusor.h"
#include "backends/fake/quota.h"
#include "backends/fake/rules.h"
#include "sandboxd/v1/fake.pb.h"

namespace sandboxd::fake {

absl::StatusOr<Script> ParseScript(const v1::AddScriptRequest& request, Quota& memory);
absl::StatusOr<Fault> ParseFault(const v1::AddFaultRequest& request, Quota& memory);

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_RULE_REQUESTS_H_
