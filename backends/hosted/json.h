// Reading a provider's JSON without exceptions. Providers leave out what is empty or write null for
// it, so whatever is missing or of another type comes out empty. A `pointer` is such as "/a/0/b".

#ifndef BACKENDS_HOSTED_JSON_H_
#define BACKENDS_HOSTED_JSON_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace sandboxd::hosted {

using Json = nlohmann::json;

// Null if `text` is no JSON, or is nested too deeply.
Json ParseJson(std::string_view text);
std::string TextOf(const Json& json);

// These two refer into `json`.
const Json& At(const Json& json, std::string_view pointer);
const Json::array_t& ListAt(const Json& json, std::string_view pointer);

std::string TextAt(const Json& json, std::string_view pointer);
int64_t NumberAt(const Json& json, std::string_view pointer);
bool FlagAt(const Json& json, std::string_view pointer);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_JSON_H_
