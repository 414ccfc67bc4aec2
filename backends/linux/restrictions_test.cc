#include "backends/linux/restrictions.h"

#include <map>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

using testing::HasSubstr;

constexpr const char* kRefused = "make a user namespace: Operation not permitted";

BackendCheck Explain(const std::string& failure, std::map<std::string, std::string> files) {
  return ExplainRestriction(failure, [&](const std::string& path) { return files[path]; });
}

TEST(RestrictionsTest, NamesUbuntusAppArmorRuleButNotToRoot) {
  const std::pair<std::string, std::string> restricted = {
      "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"};
  const BackendCheck check = Explain(kRefused, {restricted});
  EXPECT_EQ(check.status, CheckStatus::kFailed);
  EXPECT_THAT(check.detail, HasSubstr("AppArmor"));
  EXPECT_THAT(check.detail, HasSubstr(kRefused));
  EXPECT_THAT(check.remedy, HasSubstr("userns,"));
  EXPECT_THAT(Explain(kRefused, {restricted, {"/proc/self/status", "x\nUid:\t0\t0"}}).detail,
              testing::Not(HasSubstr("AppArmor")));
}

TEST(RestrictionsTest, NamesTheOtherKnownCauses) {
  EXPECT_THAT(Explain(kRefused, {{"/proc/sys/kernel/unprivileged_userns_clone", "0\n"}}).remedy,
              HasSubstr("unprivileged_userns_clone=1"));
  EXPECT_THAT(Explain("x", {{"/proc/sys/user/max_net_namespaces", "0\n"}}).remedy,
              HasSubstr("user.max_net_namespaces="));
  EXPECT_THAT(Explain(kRefused, {{"/proc/self/status", "x\nSeccomp:\t2\n"}}).detail,
              HasSubstr("seccomp"));
  EXPECT_THAT(Explain("restrict the mount: Function not implemented", {}).remedy,
              HasSubstr("5.12"));
}

}  // namespace
}  // namespace sandboxd
