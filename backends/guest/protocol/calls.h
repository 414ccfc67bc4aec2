// The calls that a daemon makes on a guest. Each struct is a request, with its number and the type
// of its reply. They mean what the like-named methods of core's ports do. Running guests outlive
// upgrades: numbers are never reused, and fields only appended.

#ifndef BACKENDS_GUEST_PROTOCOL_CALLS_H_
#define BACKENDS_GUEST_PROTOCOL_CALLS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "backends/guest/protocol/codec.h"        // IWYU pragma: export
#include "backends/guest/protocol/wire_values.h"  // IWYU pragma: export

namespace sandboxd {

// Rises with each new call or field, so that a daemon can tell what an older guest would ignore.
inline constexpr uint32_t kGuestProtocolVersion = 4;
inline constexpr uint32_t kFirstVersionWithNetwork = 2;
inline constexpr uint32_t kFirstVersionWithPorts = 3;

// A dial starts with this and the sandbox's key. Frames follow.
inline constexpr std::string_view kDialMagic = "sandboxd guest 1";
inline constexpr size_t kGuestKeyBytes = 64;
// For `sandboxd-guest serve`, this comes first, with a GuestConfig encoded as bytes.
inline constexpr std::string_view kSetupMagic = "sandboxd setup 1";
inline constexpr uint32_t kMaxSetupBytes = 8U << 20U;

struct GuestDescription {
  uint32_t protocol_version = 0;
  std::string boot_id;  // Random for each start of a guest.
  std::string user;
  std::string working_directory;
};
inline auto WireFields(GuestDescription& v) {
  return std::tie(v.protocol_version, v.boot_id, v.user, v.working_directory);
}

// Fails if the guest could not set up the sandbox's user or directory.
struct DescribeCall {
  static constexpr uint8_t kNumber = 1;
  using Reply = GuestDescription;
};
inline auto WireFields(DescribeCall& /*v*/) { return std::tie(); }

// The guest ends the sandbox after `remaining`.
struct SetBackstopCall {
  static constexpr uint8_t kNumber = 2;
  using Reply = Nothing;
  std::chrono::nanoseconds remaining{0};
};
inline auto WireFields(SetBackstopCall& v) { return std::tie(v.remaining); }

// From /proc, and without the disk.
struct MeasureUsageCall {
  static constexpr uint8_t kNumber = 3;
  using Reply = Usage;
};
inline auto WireFields(MeasureUsageCall& /*v*/) { return std::tie(); }

// Adds to the sandbox's variables.
struct AddEnvironmentCall {
  static constexpr uint8_t kNumber = 4;
  using Reply = Nothing;
  Environment added;
};
inline auto WireFields(AddEnvironmentCall& v) { return std::tie(v.added); }

// Stops every process of the workload, or lets them go on.
struct HoldCall {
  static constexpr uint8_t kNumber = 5;
  using Reply = Nothing;
  bool held = false;
};
inline auto WireFields(HoldCall& v) { return std::tie(v.held); }

// The sandbox's variables, with those that were added.
struct ReadEnvironmentCall {
  static constexpr uint8_t kNumber = 6;
  using Reply = Environment;
};
inline auto WireFields(ReadEnvironmentCall& /*v*/) { return std::tie(); }

// If `attach`, goes on as AttachCall from the start.
struct StartCall {
  static constexpr uint8_t kNumber = 16;
  using Reply = ExecInfo;
  Command command;
  bool attach = false;
};
inline auto WireFields(StartCall& v) { return std::tie(v.command, v.attach); }

// Items from the guest: an ExecInfo, then Outputs.
struct AttachCall {
  static constexpr uint8_t kNumber = 17;
  using Reply = ExecInfo;
  std::string id;
  OutputOffsets from;
};
inline auto WireFields(AttachCall& v) { return std::tie(v.id, v.from); }

struct WriteInputCall {
  static constexpr uint8_t kNumber = 18;
  using Reply = uint64_t;
  std::string id;
  Input input;
};
inline auto WireFields(WriteInputCall& v) { return std::tie(v.id, v.input); }

struct ResizeCall {
  static constexpr uint8_t kNumber = 19;
  using Reply = Nothing;
  std::string id;
  TerminalSize size;
};
inline auto WireFields(ResizeCall& v) { return std::tie(v.id, v.size); }

struct SignalCall {
  static constexpr uint8_t kNumber = 20;
  using Reply = Nothing;
  std::string id;
  SignalOptions options;
};
inline auto WireFields(SignalCall& v) { return std::tie(v.id, v.options); }

struct WaitCall {
  static constexpr uint8_t kNumber = 21;
  using Reply = ExecInfo;
  std::string id;
  std::optional<std::chrono::nanoseconds> timeout;
};
inline auto WireFields(WaitCall& v) { return std::tie(v.id, v.timeout); }

struct ListExecsCall {
  static constexpr uint8_t kNumber = 22;
  using Reply = ExecPage;
  ExecQuery query;
};
inline auto WireFields(ListExecsCall& v) { return std::tie(v.query); }

// For the `staging` of the calls that move a file or a tree, see staged_part.h.

// Items from the guest: a FileInfo, then bodies.
struct ReadFileCall {
  static constexpr uint8_t kNumber = 32;
  using Reply = Nothing;
  FileRef file;
  ByteRange range;
  std::string staging;
};
inline auto WireFields(ReadFileCall& v) { return std::tie(v.file, v.range, v.staging); }

// Items to the guest: bodies.
struct WriteFileCall {
  static constexpr uint8_t kNumber = 33;
  using Reply = FileInfo;
  FileRef file;
  std::optional<uint32_t> mode;
  std::string staging;
};
inline auto WireFields(WriteFileCall& v) { return std::tie(v.file, v.mode, v.staging); }

struct StatCall {
  static constexpr uint8_t kNumber = 34;
  using Reply = FileInfo;
  FileRef file;
  bool follow_links = false;
};
inline auto WireFields(StatCall& v) { return std::tie(v.file, v.follow_links); }

struct ListDirectoryCall {
  static constexpr uint8_t kNumber = 35;
  using Reply = DirectoryPage;
  FileRef file;
  DirectoryQuery query;
};
inline auto WireFields(ListDirectoryCall& v) { return std::tie(v.file, v.query); }

struct MakeDirectoryCall {
  static constexpr uint8_t kNumber = 36;
  using Reply = Nothing;
  FileRef file;
  MakeDirectoryOptions options;
};
inline auto WireFields(MakeDirectoryCall& v) { return std::tie(v.file, v.options); }

struct MoveCall {
  static constexpr uint8_t kNumber = 37;
  using Reply = Nothing;
  FileRef file;
  MoveOptions options;
};
inline auto WireFields(MoveCall& v) { return std::tie(v.file, v.options); }

struct RemoveCall {
  static constexpr uint8_t kNumber = 38;
  using Reply = Nothing;
  FileRef file;
  RemoveOptions options;
};
inline auto WireFields(RemoveCall& v) { return std::tie(v.file, v.options); }

struct ChmodCall {
  static constexpr uint8_t kNumber = 39;
  using Reply = Nothing;
  FileRef file;
  uint32_t mode = 0;
};
inline auto WireFields(ChmodCall& v) { return std::tie(v.file, v.mode); }

// Items from the guest: TreeEntries, and bodies after each regular file.
struct ReadTreeCall {
  static constexpr uint8_t kNumber = 40;
  using Reply = Nothing;
  FileRef file;
  std::vector<std::string> exclude;
  std::string staging;
};
inline auto WireFields(ReadTreeCall& v) { return std::tie(v.file, v.exclude, v.staging); }

// Items to the guest: as from ReadTreeCall.
struct WriteTreeCall {
  static constexpr uint8_t kNumber = 41;
  using Reply = TreeSummary;
  FileRef file;
  std::string staging;
};
inline auto WireFields(WriteTreeCall& v) { return std::tie(v.file, v.staging); }

// Items from the guest: lists of FileChanges.
struct WatchCall {
  static constexpr uint8_t kNumber = 42;
  using Reply = Nothing;
  FileRef file;
  bool recursive = false;
};
inline auto WireFields(WatchCall& v) { return std::tie(v.file, v.recursive); }

struct OpenNetworkCall {
  static constexpr uint8_t kNumber = 48;
  using Reply = Nothing;
  std::vector<uint16_t> ports;
  std::string trusted_roots;
  bool proxy_only = false;  // It answers no lookups, for which it may lack the privilege.
  std::vector<std::string> direct_hosts;  // Added to NO_PROXY.
};
inline auto WireFields(OpenNetworkCall& v) {
  return std::tie(v.ports, v.trusted_roots, v.proxy_only, v.direct_hosts);
}

struct CloseNetworkCall {
  static constexpr uint8_t kNumber = 49;
  using Reply = Nothing;
};
inline auto WireFields(CloseNetworkCall& /*v*/) { return std::tie(); }

struct ConnectionTarget {
  std::string host;  // Empty for the proxy port.
  uint16_t port = 0;
};
inline auto WireFields(ConnectionTarget& v) { return std::tie(v.host, v.port); }

// Waits for a connection, and carries it. The first item from the guest is its ConnectionTarget.
// Then bodies go both ways, and an empty one ends its direction. A failure or a cancel is a reset.
// After its own empty body the daemon may send kEnd, to say that it reads no more.
struct CarryConnectionCall {
  static constexpr uint8_t kNumber = 50;
  using Reply = Nothing;
};
inline auto WireFields(CarryConnectionCall& /*v*/) { return std::tie(); }

struct NameBehindCall {
  static constexpr uint8_t kNumber = 51;
  using Reply = std::string;
  uint32_t address = 0;  // 127.0.0.1 is 0x7F000001.
};
inline auto WireFields(NameBehindCall& v) { return std::tie(v.address); }

// The first item from the guest is empty, and says that it has connected. The rest is as in
// CarryConnectionCall.
struct ConnectPortCall {
  static constexpr uint8_t kNumber = 52;
  using Reply = Nothing;
  uint16_t port = 0;
};
inline auto WireFields(ConnectPortCall& v) { return std::tie(v.port); }

struct ListeningPortsCall {
  static constexpr uint8_t kNumber = 53;
  using Reply = std::vector<uint16_t>;
};
inline auto WireFields(ListeningPortsCall& /*v*/) { return std::tie(); }

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_CALLS_H_
