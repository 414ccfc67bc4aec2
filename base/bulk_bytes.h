// Ways to pass on bulk data without touching it once more.

#ifndef BASE_BULK_BYTES_H_
#define BASE_BULK_BYTES_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace sandboxd {

// Bytes that stay as they are for as long as `owner` is held.
struct LentBytes {
  std::shared_ptr<const char> owner;
  std::string_view view;
};

// A string whose bytes the caller must overwrite or cut off.
inline std::string UnfilledString(size_t size) {
  std::string text;
  // libstdc++ has C++23's resize_and_overwrite under this name in C++20.
  text.__resize_and_overwrite(size, [size](char* /*data*/, size_t /*room*/) { return size; });
  return text;
}

}  // namespace sandboxd

#endif  // BASE_BULK_BYTES_H_
