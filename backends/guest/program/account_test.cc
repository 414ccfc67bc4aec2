#include "backends/guest/program/account.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

using testing::ElementsAre;

Result<Account> Find(std::string_view user) {
  return FindAccount(user, "# comment\nbroken\nroot:x:0:0::/root:/bin/sh\napp:x:7:8::/srv/app\r\n",
                     "app:x:8:\nvideo:x:44:other,app\r\naudio:x:45:apple\n");
}

TEST(AccountTest, FindsByNameOrNumber) {
  for (const char* user : {"app", "7"}) {
    const Result<Account> account = Find(user);
    ASSERT_TRUE(account.ok());
    EXPECT_EQ(account->name, "app");
    EXPECT_EQ(account->gid, 8);
    EXPECT_EQ(account->home, "/srv/app");
    EXPECT_THAT(account->groups, ElementsAre(44));
  }
}

TEST(AccountTest, ANamedGroupIsTheOnlyOne) {
  const Result<Account> account = Find("app:audio");
  ASSERT_TRUE(account.ok());
  EXPECT_EQ(account->gid, 45);
  EXPECT_THAT(account->groups, ElementsAre());
}

TEST(AccountTest, AnUnlistedNumberIsNotInRootsGroup) {
  const Result<Account> account = Find("1234");
  ASSERT_TRUE(account.ok());
  EXPECT_EQ(account->gid, 1234);
}

// The kernel takes the id 4294967295 to mean "no change", which would leave a command root.
TEST(AccountTest, RefusesUnknownNamesAndImpossibleIds) {
  for (const char* user :
       {"nobody", "app:nogroup", "4294967295", "4294967296", "-1", "7:4294967295"}) {
    const Result<Account> account = Find(user);
    ASSERT_FALSE(account.ok()) << user;
    EXPECT_EQ(account.status().reason, Reason::kUserNotFound);
  }
}

}  // namespace
}  // namespace sandboxd
