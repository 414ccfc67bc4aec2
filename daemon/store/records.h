// What the daemon remembers. docs/state.md describes how it is stored; the enums' numbers are part
// of that format.

#ifndef DAEMON_STORE_RECORDS_H_
#define DAEMON_STORE_RECORDS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "daemon/core/backend.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

inline constexpr size_t kMaxEvents = 10'000;
// A request is forgotten once it is this old, or more than this many are newer.
inline constexpr std::chrono::hours kRequestLifetime{1};
inline constexpr size_t kMaxRequests = 50'000;

using Time = std::chrono::system_clock::time_point;

inline Time Now() { return std::chrono::system_clock::now(); }

enum class LeaseKind : uint8_t { kIdle = 1, kFixed = 2, kPauseWhenIdle = 3 };

// Why a sandbox is paused. Use ends only the last kind.
enum class Pause : uint8_t { kNone = 0, kAsked = 1, kIdle = 2 };

struct Lease {
  LeaseKind kind = LeaseKind::kIdle;
  std::chrono::nanoseconds length{0};
};

enum class Phase : uint8_t {
  kCreating = 1,  // The backend may have made any part of it. Callers do not see it.
  kRunning = 2,
  kEnding = 3,  // It takes no more calls, but the backend may still hold some of it.
  kEnded = 4,
};

// A caller's request id, and what was asked under it.
struct RequestKey {
  std::string id;  // Empty if the caller gave none.
  uint64_t fingerprint = 0;
};

struct SandboxRecord {
  uint64_t sequence = 0;  // Orders sandboxes by age.
  std::string id;
  std::string name;
  std::string tenant;
  std::string creator;      // Caller::name.
  std::string accountable;  // Caller::accountable.
  RequestKey request;
  Phase phase = Phase::kCreating;
  std::string backend;
  IsolationTier tier = IsolationTier::kUnknown;
  Labels labels;
  SandboxSpec spec;
  std::vector<std::string> secrets;  // By name.
  ActionPolicy policy;
  Capabilities unenforced_defaults;
  Placement placement;
  Lease lease;
  Pause pause = Pause::kNone;
  bool from_pool = false;
  Time create_time;
  Time expire_time;
  // From kEnding on.
  Ending ending;
  Time end_time;
};

// Outlives its sandbox, so that a late retry makes no second one.
struct RequestRecord {
  std::string tenant;
  RequestKey key;
  std::string sandbox_id;
  Time time;
};

enum class EventType : uint8_t {
  kCreated = 1,
  kRenewed = 2,
  kEnded = 3,
  kNetworkChanged = 4,
  kEgressRefused = 5,
  kPaused = 6,
  kResumed = 7,
};

// What a sandbox holds, and is charged for.
struct Allotment {
  std::string backend;
  Resources resources;
};

struct Event {
  uint64_t sequence = 0;  // Given by the store: 1, 2, 3 and so on.
  EventType type = EventType::kCreated;
  Time time;
  std::string sandbox_id;
  std::string tenant;
  Labels labels;
  std::optional<Ending> ending;
  std::optional<EgressRefusal> refusal;
  std::string message;  // With a refusal.
  // For the usage meter, which catches up from events after a crash.
  std::optional<Allotment> allotment;  // With kCreated.
  std::optional<Time> held_until;      // With kEnded.
};

// A record of another part of the daemon, which alone reads it.
struct Document {
  std::string kind;  // Such as "tenant".
  std::string key;
  std::string record;  // Text.
};

// Stored whole or not at all.
struct Change {
  std::optional<SandboxRecord> put;
  std::vector<std::string> erase;                          // Sandbox ids.
  std::vector<std::pair<std::string, Time>> expire_times;  // By sandbox id.
  std::optional<RequestRecord> request;
  std::optional<Event> event;
  std::optional<bool> stopped_cleanly;
  std::vector<Document> put_documents;
  std::vector<Document> erase_documents;  // By kind and key.
};

struct StoredState {
  std::string instance_id;
  // Whether the last daemon stored every expire time as it stopped.
  bool stopped_cleanly = false;
  std::vector<SandboxRecord> sandboxes;
  std::vector<Event> events;
  std::map<std::string, std::vector<Document>> documents;  // By kind, in the order of their keys.
};

}  // namespace sandboxd

#endif  // DAEMON_STORE_RECORDS_H_
