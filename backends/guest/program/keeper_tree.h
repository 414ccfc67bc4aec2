#ifndef BACKENDS_GUEST_PROGRAM_KEEPER_TREE_H_
#define BACKENDS_GUEST_PROGRAM_KEEPER_TREE_H_

#include <memory>

#include "backends/guest/program/process_tree.h"
#include "backends/guest/program/reaper.h"

namespace sandboxd {

// For sandboxes without cgroups. A keeper process stands between the guest and the command as its
// subreaper, so that all that the command starts stays beneath the keeper.
std::unique_ptr<ProcessTree> MakeKeeperTree(Reaper& reaper);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_KEEPER_TREE_H_
