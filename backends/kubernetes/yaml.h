#ifndef BACKENDS_KUBERNETES_YAML_H_
#define BACKENDS_KUBERNETES_YAML_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "backends/json/json.h"

namespace sandboxd::kubernetes {

// Whether unquoted scalars become booleans and numbers, as they do for kubectl.
enum class Scalars : uint8_t { kTyped, kText };

// Reads one YAML or JSON document, which must be a mapping. Errors quote no value.
absl::StatusOr<Json> ParseYaml(const std::string& text, Scalars scalars);

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_YAML_H_
