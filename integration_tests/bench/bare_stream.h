// The yardstick for transfers: gRPC between two processes, over a Unix socket, tuned as sandboxd's
// client is. The server sends from memory and discards what it gets.

#ifndef INTEGRATION_TESTS_BENCH_BARE_STREAM_H_
#define INTEGRATION_TESTS_BENCH_BARE_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace sandboxd::bench {

// The size of sandboxd's own messages.
inline constexpr size_t kChunkBytes = 256 << 10;

class BareStream {
 public:
  // Runs this program again, with `--serve ADDRESS`.
  static absl::StatusOr<std::unique_ptr<BareStream>> Start();

  virtual ~BareStream() = default;

  // `bytes` is a multiple of kChunkBytes.
  virtual absl::Status Receive(uint64_t bytes) = 0;
  virtual absl::Status Send(uint64_t bytes) = 0;
};

// Serves until the parent process ends it, or dies.
absl::Status ServeBareStream(const std::string& address);

// Fails unless a transfer moved exactly what it should.
absl::Status CheckCount(uint64_t moved, uint64_t expected);

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_BARE_STREAM_H_
