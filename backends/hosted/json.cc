#include "backends/hosted/json.h"

namespace sandboxd::hosted {

Json ParseJson(std::string_view text) {
  // Copying and printing recurse.
  constexpr int kMaxDepth = 64;
  bool too_deep = false;
  Json json = Json::parse(
      text,
      [&](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
        too_deep = too_deep || depth > kMaxDepth;
        return !too_deep;
      },
      /*allow_exceptions=*/false);
  if (too_deep || json.is_discarded()) return nullptr;
  return json;
}

std::string TextOf(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& At(const Json& json, std::string_view pointer) {
  static const auto* const null = new Json();
  try {
    const Json::json_pointer parsed{std::string(pointer)};
    return json.contains(parsed) ? json.at(parsed) : *null;
  } catch (const Json::exception&) {
    return *null;
  }
}

const Json::array_t& ListAt(const Json& json, std::string_view pointer) {
  static const auto* const empty = new Json::array_t();
  const Json& found = At(json, pointer);
  return found.is_array() ? found.get_ref<const Json::array_t&>() : *empty;
}

std::string TextAt(const Json& json, std::string_view pointer) {
  const Json& found = At(json, pointer);
  return found.is_string() ? found.get<std::string>() : "";
}

int64_t NumberAt(const Json& json, std::string_view pointer) {
  const Json& found = At(json, pointer);
  if (found.is_number_integer()) return found.get<int64_t>();
  const double number = found.is_number() ? found.get<double>() : 0;
  return number > -9e18 && number < 9e18 ? static_cast<int64_t>(number) : 0;
}

bool FlagAt(const Json& json, std::string_view pointer) {
  const Json& found = At(json, pointer);
  return found.is_boolean() && found.get<bool>();
}

}  // namespace sandboxd::hosted
