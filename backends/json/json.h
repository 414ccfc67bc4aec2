// Reading a server's JSON without exceptions. Servers leave out what is empty or write null for
// it, so whatever is missing or of another type comes out empty. A `pointer` is such as "/a/0/b".

#ifndef BACKENDS_JSON_JSON_H_
#define BACKENDS_JSON_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace sandboxd {

using Json = nlohmann::json;

// Null if `text` is no JSON, or is nested too deeply.
Json ParseJson(std::string_view text);
std::string TextOf(const Json& json);

// These three refer into `json`. A member's `name` may hold any character.
const Json& MemberOf(const Json& json, std::string_view name);
const Json& At(const Json& json, std::string_view pointer);
const Json::array_t& ListAt(const Json& json, std::string_view pointer);

std::string TextAt(const Json& json, std::string_view pointer);
std::string TextOfMember(const Json& json, std::string_view name);
int64_t NumberAt(const Json& json, std::string_view pointer);
bool FlagAt(const Json& json, std::string_view pointer);

// Empty unless all that lies there fits a T.
template <typename T>
T At(const Json& json, std::string_view pointer) {
  try {
    return At(json, pointer).get<T>();
  } catch (const Json::exception&) {
    return T();
  }
}

}  // namespace sandboxd

#endif  // BACKENDS_JSON_JSON_H_
