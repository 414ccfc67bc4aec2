// Usage as documents of the store. docs/state.md describes them.

#ifndef DAEMON_USAGE_USAGE_RECORDS_H_
#define DAEMON_USAGE_USAGE_RECORDS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/store/store.h"
#include "daemon/usage/usage_values.h"

namespace sandboxd {

struct UsageBook {
  // Takes the documents that the last daemon left.
  static absl::StatusOr<UsageBook> Load(Store& store);

  UsageTotals totals;
  std::map<std::string, Stretch> stretches;  // By sandbox id.
  UsageCursor cursor;
};

Document TotalDocument(const AccountDay& key, const UsageAmounts& amounts);
Document StretchDocument(const std::string& sandbox_id, const Stretch& stretch);
Document CursorDocument(const UsageCursor& cursor);

}  // namespace sandboxd

#endif  // DAEMON_USAGE_USAGE_RECORDS_H_
