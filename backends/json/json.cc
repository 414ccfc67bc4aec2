#include "backends/json/json.h"

#include <algorithm>

namespace sandboxd {
namespace {

const Json& NullJson() {
  static const auto* const null = new Json();
  return *null;
}

bool IsDeeperThan(const Json& json, int levels) {
  if (!json.is_structured()) return false;
  return levels == 0 || std::ranges::any_of(json, [&](const Json& child) {
           return IsDeeperThan(child, levels - 1);
         });
}

}  // namespace

Json ParseJson(std::string_view text) {
  // Copying and printing recurse.
  constexpr int kMaxDepth = 64;
  // A parser with a callback could stop early, but takes quadratic time for a list of objects.
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded() || IsDeeperThan(json, kMaxDepth)) return nullptr;
  return json;
}

std::string TextOf(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& MemberOf(const Json& json, std::string_view name) {
  const auto found = json.find(name);
  return found == json.end() ? NullJson() : *found;
}

const Json& At(const Json& json, std::string_view pointer) {
  try {
    const Json::json_pointer parsed{std::string(pointer)};
    return json.contains(parsed) ? json.at(parsed) : NullJson();
  } catch (const Json::exception&) {
    return NullJson();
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

std::string TextOfMember(const Json& json, std::string_view name) {
  return TextAt(MemberOf(json, name), "");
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

}  // namespace sandboxd
