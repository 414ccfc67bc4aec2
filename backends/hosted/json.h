// What an adapter reads JSON with.

#ifndef BACKENDS_HOSTED_JSON_H_
#define BACKENDS_HOSTED_JSON_H_

#include "backends/json/json.h"

namespace sandboxd::hosted {

// NOLINTBEGIN(misc-unused-using-decls)
using sandboxd::At;
using sandboxd::FlagAt;
using sandboxd::Json;
using sandboxd::ListAt;
using sandboxd::NumberAt;
using sandboxd::ParseJson;
using sandboxd::TextAt;
using sandboxd::TextOf;
// NOLINTEND(misc-unused-using-decls)

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_JSON_H_
