// The encoding of the guest protocol's values; docs/guest-protocol.md has the format. Protocol
// Buffers cannot be linked statically here, and would double the size of the guest.
//
// A struct takes part by a function  auto WireFields(Struct& s) { return std::tie(s.a, s.b); }
// Fields are only ever appended: a reader keeps its defaults for missing ones and skips extra ones.

#ifndef BACKENDS_GUEST_PROTOCOL_CODEC_H_
#define BACKENDS_GUEST_PROTOCOL_CODEC_H_

#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sandboxd {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept WireNumber = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T>
concept WireStruct = requires(T& value) { WireFields(value); };

class Encoder {
 public:
  std::string Take() && { return std::move(bytes_); }

  template <WireNumber T>
  void Put(T number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  void Put(std::chrono::nanoseconds duration) { Put<int64_t>(duration.count()); }
  void Put(std::chrono::system_clock::time_point time) { Put(time.time_since_epoch()); }
  void Put(const std::string& text) {
    Put(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }
  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <typename T>
  void Put(const std::vector<T>& values) {
    Put(static_cast<uint32_t>(values.size()));
    for (const T& value : values) Put(value);
  }
  void Put(const std::map<std::string, std::string>& pairs) {
    Put(static_cast<uint32_t>(pairs.size()));
    for (const auto& [key, value] : pairs) {
      Put(key);
      Put(value);
    }
  }
  template <WireStruct T>
  void Put(const T& value) {
    const size_t start = bytes_.size();
    Put(uint32_t{0});
    // WireFields only names the fields; nothing is changed through them here.
    std::apply([this](const auto&... fields) { (this->Put(fields), ...); },
               WireFields(const_cast<T&>(value)));
    const auto length = static_cast<uint32_t>(bytes_.size() - start - sizeof(uint32_t));
    std::memcpy(&bytes_[start], &length, sizeof(length));
  }

 private:
  std::string bytes_;
};

// Safe on any input. An enum may come out with a number that it does not name.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : bytes_(bytes) {}

  template <WireNumber T>
  bool Get(T& number) {
    if (bytes_.size() < sizeof(number)) return false;
    if constexpr (std::is_same_v<T, bool>) {
      number = bytes_[0] != 0;
    } else {
      bytes_.copy(reinterpret_cast<char*>(&number), sizeof(number));
    }
    bytes_.remove_prefix(sizeof(number));
    return true;
  }
  bool Get(std::chrono::nanoseconds& duration) { return GetAs<int64_t>(duration); }
  bool Get(std::chrono::system_clock::time_point& time) {
    return GetAs<std::chrono::nanoseconds>(time);
  }
  bool Get(std::string& text) { return GetAs<std::string_view>(text); }
  template <typename T>
  bool Get(std::optional<T>& value) {
    bool present = false;
    return Get(present) && (!present || Get(value.emplace()));
  }
  template <typename T>
  bool Get(std::vector<T>& values) {
    return Repeat([&] { return Get(values.emplace_back()); });
  }
  bool Get(std::map<std::string, std::string>& pairs) {
    return Repeat([&] {
      std::string key;
      return Get(key) && Get(pairs[key]);
    });
  }
  template <WireStruct T>
  bool Get(T& value) {
    Decoder inner("");
    return Get(inner.bytes_) && std::apply(
                                    [&](auto&... fields) {
                                      return ((inner.bytes_.empty() || inner.Get(fields)) && ...);
                                    },
                                    WireFields(value));
  }

 private:
  // Bounds what a few bytes of input can make the reader allocate.
  static constexpr uint32_t kMaxElements = 1U << 18U;

  bool Get(std::string_view& text) {
    uint32_t length = 0;
    if (!Get(length) || length > bytes_.size()) return false;
    text = bytes_.substr(0, length);
    bytes_.remove_prefix(length);
    return true;
  }

  template <typename Wire, typename T>
  bool GetAs(T& value) {
    Wire wire{};
    if (!Get(wire)) return false;
    value = T(wire);
    return true;
  }

  template <typename GetOne>
  bool Repeat(GetOne get_one) {
    uint32_t count = 0;
    if (!Get(count) || count > kMaxElements) return false;
    for (; count > 0; --count) {
      if (!get_one()) return false;
    }
    return true;
  }

  std::string_view bytes_;
};

template <typename T>
std::string Encode(const T& value) {
  Encoder encoder;
  encoder.Put(value);
  return std::move(encoder).Take();
}

// Empty if `bytes` is malformed.
template <typename T>
std::optional<T> Decode(std::string_view bytes) {
  T value{};
  if (!Decoder(bytes).Get(value)) return std::nullopt;
  return value;
}

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROTOCOL_CODEC_H_
