#ifndef DAEMON_AUTH_TOKENS_H_
#define DAEMON_AUTH_TOKENS_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/auth/auth_records.h"

namespace sandboxd {

class Store;

// The tokens that were made through the API. Pointers to records are valid until the caller next
// waits. Changes go on if their caller is cancelled.
class Tokens {
 public:
  using Filter = absl::FunctionRef<bool(const TokenRecord&)>;
  // The tenant of each token of the config that has the role of a user, by digest.
  using Parents = std::map<std::string, std::string>;

  // For each tenant. Those that are limited to a sandbox count apart, so that users cannot leave an
  // admin without room.
  static constexpr size_t kMaxPerTenant = 10'000;

  // Notifies `withdrawn` when a token stops working.
  Tokens(Store& store, Condition& withdrawn, size_t max_per_tenant = kMaxPerTenant)
      : store_(store), withdrawn_(withdrawn), max_per_tenant_(max_per_tenant) {}

  // Call once, before anything else.
  absl::Status Load(Parents configured);

  // Ends the children of each that is gone, or has moved to another tenant.
  void Configure(Parents configured);

  // These yield only tokens that are valid now.
  const TokenRecord* FindByDigest(std::string_view digest) const;
  const TokenRecord* Find(std::string_view id) const;
  // Up to `count` of those whose ids come after `after`, in order.
  std::vector<const TokenRecord*> List(std::string_view after, size_t count, Filter filter) const;

  // Fails with kLimitReached if there is no room for one more like this.
  absl::Status CheckRoom(const TokenRecord& token) const;

  // Fills in the digest, shortens the life to that of the parent, and yields the record and the
  // token's text.
  Task<absl::StatusOr<std::pair<TokenRecord, std::string>>> Create(TokenRecord token);

  // For Revoke, so these also yield tokens whose revocation could not be stored.
  std::vector<std::string> IdsOf(Filter filter) const;
  const TokenRecord* FindStored(std::string_view id) const;

  // Ends these tokens and their children. If that cannot be stored they are still refused until the
  // daemon stops, and the call may be repeated.
  Task<absl::Status> Revoke(std::vector<std::string> ids);

 private:
  struct Entry {
    TokenRecord record;
    bool barred = false;
  };

  static const TokenRecord* IfValid(const Entry& entry);

  void Add(TokenRecord token);
  void Remove(const std::string& id);
  std::vector<std::string> ChildrenOf(const std::vector<std::string>& ids) const;
  // Removes them now, and from the store when that is possible.
  void Discard(const std::vector<std::string>& ids);
  Task<absl::Status> Insert(TokenRecord token);
  Task<absl::Status> Erase(std::vector<std::string> ids);
  Task<> SweepExpired();

  Store& store_;
  Condition& withdrawn_;
  const size_t max_per_tenant_;
  Parents configured_;
  std::map<std::string, Entry, std::less<>> by_id_;
  absl::flat_hash_map<std::string, const Entry*> by_digest_;
  std::set<std::pair<std::chrono::system_clock::time_point, std::string>> by_expiry_;
  // By tenant, and whether they are limited to a sandbox.
  std::map<std::pair<std::string, bool>, size_t> counts_;
  Condition added_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_AUTH_TOKENS_H_
