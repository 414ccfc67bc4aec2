#ifndef BACKENDS_KUBERNETES_POD_TEMPLATE_H_
#define BACKENDS_KUBERNETES_POD_TEMPLATE_H_

#include <string>

#include "absl/status/statusor.h"
#include "backends/json/json.h"

namespace sandboxd::kubernetes {

// What all pods have in common: the operator's template, on top of the defaults and beneath the
// restricted Pod Security profile. Its first container is the sandbox's. `text` is a Pod in YAML,
// or empty. A template that would weaken the pod, or that sets what sandboxd sets, is an error.
absl::StatusOr<Json> ReadPodTemplate(const std::string& text);

}  // namespace sandboxd::kubernetes

#endif  // BACKENDS_KUBERNETES_POD_TEMPLATE_H_
