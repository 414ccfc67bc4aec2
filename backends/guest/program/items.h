// The items of a streaming call, as its handler sees them.

#ifndef BACKENDS_GUEST_PROGRAM_ITEMS_H_
#define BACKENDS_GUEST_PROGRAM_ITEMS_H_

#include <optional>
#include <utility>

#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/task.h"

namespace sandboxd {

// Nobody reads this: it only unwinds the handler.
inline Failure CallEnded() { return {Reason::kSandboxUnreachable, "the call has ended"}; }

inline Task<Result<>> SendItem(CallStream& stream, Frame item) {
  if (!co_await stream.Send(std::move(item))) co_return CallEnded();
  co_return Ok();
}

// Empty after the last item.
inline Task<Result<std::optional<Frame>>> ReceiveItem(CallStream& stream) {
  std::optional<Frame> frame = co_await stream.Receive();
  if (!frame) co_return CallEnded();
  if (frame->kind == FrameKind::kEnd) co_return std::nullopt;
  co_return frame;
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_ITEMS_H_
