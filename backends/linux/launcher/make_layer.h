#ifndef BACKENDS_LINUX_LAUNCHER_MAKE_LAYER_H_
#define BACKENDS_LINUX_LAUNCHER_MAKE_LAYER_H_

#include "backends/linux/launcher/plan.h"

namespace sandboxd {

// After a failure, what was made so far is left for the daemon to remove.
LayerReport MakeLayer(IdMode mode, const LayerPlan& plan);

LayerReport ExportTree(IdMode mode, const LayerSource& tree);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_MAKE_LAYER_H_
