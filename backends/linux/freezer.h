// Holding a sandbox still. `cgroups` are those of Cgroups::DirectoriesOf. All calls block.

#ifndef BACKENDS_LINUX_FREEZER_H_
#define BACKENDS_LINUX_FREEZER_H_

#include <string>
#include <vector>

#include "backends/local/sandbox_folder.h"
#include "backends/system/result.h"

namespace sandboxd {

// Sets kStartsMayStallMark, for good.
Result<> MarkThatStartsMayStall(const std::vector<std::string>& cgroups);

// Returns whether its commands were frozen already. After a failure they are as they were.
Result<bool> FreezeCommands(const std::vector<std::string>& cgroups);

// Succeeds if there is nothing to thaw.
Result<> ThawCommands(const std::vector<std::string>& cgroups);

// The guest writes files too. Only frozen commands cannot wake it.
Result<> StopGuest(const GuestProcess& guest);
void ContinueGuest(const GuestProcess& guest);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_FREEZER_H_
