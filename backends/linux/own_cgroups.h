#ifndef BACKENDS_LINUX_OWN_CGROUPS_H_
#define BACKENDS_LINUX_OWN_CGROUPS_H_

#include <map>
#include <string>
#include <string_view>

namespace sandboxd {

// The directories of the cgroups that a process is in, by v1 controller, and under "" for v2. It
// takes the texts of its /proc files `cgroup` and `mountinfo`.
std::map<std::string, std::string> FindOwnCgroups(std::string_view membership,
                                                  std::string_view mountinfo);

}  // namespace sandboxd

#endif  // BACKENDS_LINUX_OWN_CGROUPS_H_
