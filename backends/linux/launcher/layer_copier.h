#ifndef BACKENDS_LINUX_LAUNCHER_LAYER_COPIER_H_
#define BACKENDS_LINUX_LAUNCHER_LAYER_COPIER_H_

#include "backends/linux/launcher/layer_writer.h"
#include "backends/linux/launcher/plan.h"
#include "backends/system/result.h"

namespace sandboxd {

// Lays a tree that nobody is changing over what `writer` has so far, and notes in `report` what a
// layer cannot hold. `source.folder` starts at `directory`.
Result<> CopyIntoLayer(int directory, const LayerSource& source, LayerWriter& writer,
                       LayerReport& report);

// Writes the one tree that `source` names to `stream`, for a LayerPlan that is `exact`.
Result<> CopyIntoStream(const LayerSource& source, int stream, LayerReport& report);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_LAUNCHER_LAYER_COPIER_H_
