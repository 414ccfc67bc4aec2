// TreeItems as frames: an entry is a head, and contents are a body.

#ifndef BACKENDS_GUEST_PROTOCOL_TREE_FRAMES_H_
#define BACKENDS_GUEST_PROTOCOL_TREE_FRAMES_H_

#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/multiplexer.h"
#include "daemon/core/file_values.h"

namespace sandboxd {

inline Frame ToFrame(TreeItem item) {
  if (const auto* entry = std::get_if<TreeEntry>(&item)) return {.head = Encode(*entry)};
  return {.body = std::get<std::string>(std::move(item))};
}

// Empty if the frame is malformed.
inline std::optional<TreeItem> ToTreeItem(Frame frame) {
  if (frame.head.empty()) return std::move(frame.body);
  return Decode<TreeEntry>(frame.head);
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_TREE_FRAMES_H_
