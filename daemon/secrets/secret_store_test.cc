#include "daemon/secrets/secret_store.h"

#include <sys/stat.h>

#include <cstdlib>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/config/config_document.h"
#include "daemon/secrets/redactor.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kFromFile = "[secrets.api-key]\nfile = 'key'\nhosts = ['api.test']\n";

class Tenants : public TenantDirectory {
 public:
  const Tenant* Find(std::string_view name) const override {
    const auto found = all.find(std::string(name));
    return found == all.end() ? nullptr : &found->second;
  }

  std::map<std::string, Tenant> all = {{"default", {.name = "default"}},
                                       {"acme", {.name = "acme"}}};
};

class SecretStoreTest : public testing::Test {
 protected:
  SecretStoreTest() { folder_.Write("key", "first-value\n"); }

  absl::Status Open(std::string_view config = "") {
    store_.reset();
    ASSIGN_OR_RETURN(const auto document,
                     ConfigDocument::Read(folder_.Write("config.toml", config), {}));
    ASSIGN_OR_RETURN(const SecretSettings settings, ReadSecretSettings(document->top()));
    RETURN_IF_ERROR(document->RefuseUnknownKeys());
    ASSIGN_OR_RETURN(store_, SecretStore::Open(settings, folder_.path(), tenants_));
    return absl::OkStatus();
  }

  // The header that a request would get now, or why it would get none.
  std::string Header(std::string_view tenant = "default", std::string_view name = "api-key") {
    const auto credential = store_->Find(tenant, name);
    if (!credential.ok()) return "not found";
    const absl::StatusOr<std::string_view> value = (*credential)->header_value();
    return value.ok() ? absl::StrCat((*credential)->header_name(), ": ", *value) : "no value";
  }

  absl::StatusOr<SecretBinding> Put(const std::string& tenant, const std::string& name,
                                    std::string_view value) {
    return Await(store_->Put(tenant, {.name = name, .hosts = {"api.test"}, .header = "x-key"},
                             Secret(value)));
  }

  ScratchDirectory folder_;
  Tenants tenants_;
  std::unique_ptr<SecretStore> store_;
};

TEST_F(SecretStoreTest, FillsInDefaultsAndInfersTheScheme) {
  const std::string config = kFromFile;
  ASSERT_THAT(Open(config), IsOk());
  EXPECT_EQ(Header(), "Authorization: Bearer first-value");
  const SecretBinding binding = store_->List("default").at(0);
  EXPECT_EQ(binding.variable, "API_KEY");
  EXPECT_EQ(binding.placeholder, "sandboxd-secret-api-key");
  EXPECT_TRUE(binding.defined_in_config);

  ASSERT_THAT(Open(config + "header = 'X-Api-Key'"), IsOk());
  EXPECT_EQ(Header(), "X-Api-Key: first-value");
  ASSERT_THAT(Open(config + "username = 'me'"), IsOk());
  EXPECT_EQ(Header(), "Authorization: Basic bWU6Zmlyc3QtdmFsdWU=");
  ASSERT_THAT(Open(config + "scheme = 'Basic'"), IsOk());
  EXPECT_EQ(store_->List("default").at(0).username, "x-access-token");
}

TEST_F(SecretStoreTest, RefusesABadConfigWithItsLine) {
  const std::map<std::string, std::string> faults = {
      {"env = 'KEY'", ":1: secrets.api-key: needs exactly one of"},
      {"value = 'made-up-value'", ":4: secrets.api-key.value: a secret's value cannot"},
      {"header = 'Content-Length'", "framed or routed"},
      {"header = 'HOST'", "framed or routed"},
      {"header = 'Transfer-Encoding'", "framed or routed"},
      {"header = 'Proxy-Authorization'", "framed or routed"},
      {R"(header = "a\r\nb")", "header's name alone"},
      {"header = 'x-key: 1'", "header's name alone"},
      {"scheme = 'header'", "header's name alone"},
      {"scheme = 'bearer'\nheader = 'x-key'", ":5: secrets.api-key.header: is only for"},
      {"header = 'x-key'\nusername = 'me'", "username: is only for"},
      {"username = 'a:b'", "without a colon"},
      {"variable = 'A=B'", "variable: must be"},
      {"variable = 'https_proxy'", "for itself"},
      {"placeholder = 'a\"b'", "placeholder: must be"},
      {"placeholder = 'my-first-value'", "not secret"},
      {"tenants = ['team-*']", "whole names"},
      {"host = 'a.test'", "unknown key"},
  };
  for (const auto& [line, message] : faults) {
    EXPECT_THAT(Open(kFromFile + line), FailsSaying(message)) << line;
  }
  EXPECT_THAT(Open("[secrets.a]\nfile = 'key'"), FailsSaying("hosts: must name from 1"));
  EXPECT_THAT(Open("[secrets.a]\nfile = 'key'\nhosts = '*:443'"), FailsSaying("any host"));
  EXPECT_THAT(Open("[secrets.'../a']\nfile = 'key'\nhosts = 'a.test'"), FailsSaying("name must"));
}

TEST_F(SecretStoreTest, ASecretIsOnlyForItsHostsAndPorts) {
  ASSERT_THAT(Open("[secrets.a]\nfile = 'key'\n"
                   "hosts = ['API.test', '*.git.test:8443', '2001:db8::1', '203.0.113.0/24']"),
              IsOk());
  const auto credential = *store_->Find("default", "a");
  EXPECT_TRUE(credential->IsFor("api.test", 443));
  EXPECT_TRUE(credential->IsFor("Api.Test.", 443));
  EXPECT_TRUE(credential->IsFor("a.git.test", 8443));
  EXPECT_TRUE(credential->IsFor("2001:db8::1", 443));
  EXPECT_TRUE(credential->IsFor("203.0.113.7", 443));
  EXPECT_FALSE(credential->IsFor("api.test", 80));
  EXPECT_FALSE(credential->IsFor("a.git.test", 443));
  EXPECT_FALSE(credential->IsFor("git.test", 8443));
  EXPECT_FALSE(credential->IsFor("api.test.other.test", 443));
  EXPECT_FALSE(credential->IsFor("myapi.test", 443));
}

TEST_F(SecretStoreTest, ATenantUsesOnlyWhatNamesItOrWhatItNames) {
  ASSERT_THAT(Open(kFromFile), IsOk());
  EXPECT_THAT(store_->Find("acme", "api-key"), FailsWith(Reason::kSecretNotFound, "api-key"));
  EXPECT_THAT(store_->List("acme"), IsEmpty());
  tenants_.all["acme"].secrets = {"api-key"};
  EXPECT_THAT(store_->Find("acme", "api-key"), IsOk());
  tenants_.all["acme"].secrets.clear();
  EXPECT_EQ(Header("acme"), "not found");

  ASSERT_THAT(Open(absl::StrCat(kFromFile, "tenants = ['acme']")), IsOk());
  EXPECT_EQ(Header("default"), "not found");
  EXPECT_THAT(store_->Find("acme", "api-key"), IsOk());
  ASSERT_THAT(Open(absl::StrCat(kFromFile, "tenants = '*'")), IsOk());
  EXPECT_THAT(store_->Find("acme", "api-key"), IsOk());
  EXPECT_EQ(Header("nobody"), "not found");
}

TEST_F(SecretStoreTest, ReadsAFileAsPeopleSaveIt) {
  for (const char* contents : {"first-value", "first-value\r\n",
                               "\xEF\xBB\xBF"
                               "first-value\r\n\r\n",
                               " first-value \t\n"}) {
    folder_.Write("key", contents);
    ASSERT_THAT(Open(kFromFile), IsOk());
    EXPECT_EQ(Header(), "Authorization: Bearer first-value");
  }
}

TEST_F(SecretStoreTest, RefusesABadValueWithoutQuotingIt) {
  const std::map<std::string, std::string> faults = {
      {"\n", "is empty"},
      {"made-up", "from 8 to 16384"},
      {"made-up" + std::string(16378, 'x'), "from 8 to 16384"},
      {"made-up" + std::string(100'000, 'x'), "more than 32768 bytes"},
      {"made-up-value\r\nx-other: 1", "more than one line"},
      {"made-up\tvalue", "not printable"},
      {"made-up-välue", "not printable"},
      {std::string("\xFF\xFEm\0a\0d\0e\0", 10), "UTF-16"},
  };
  for (const auto& [contents, message] : faults) {
    folder_.Write("key", contents);
    EXPECT_THAT(Open(kFromFile), AllOf(FailsSaying(message), FailsSaying("secrets.api-key"),
                                       Not(FailsSaying("made"))));
  }
  fs::remove(folder_ / "key");
  EXPECT_THAT(Open(kFromFile), FailsSaying("No such file"));
}

TEST_F(SecretStoreTest, ReadsAVariableAndASystemdCredential) {
  const char* const from_variable = "[secrets.api-key]\nenv = 'MADE_UP_KEY'\nhosts = 'api.test'";
  EXPECT_THAT(Open(from_variable), FailsSaying("is not set"));
  setenv("MADE_UP_KEY", "from-a-variable", 1);
  ASSERT_THAT(Open(from_variable), IsOk());
  unsetenv("MADE_UP_KEY");
  EXPECT_EQ(Header(), "Authorization: Bearer from-a-variable");

  const char* const from_systemd = "[secrets.api-key]\ncredential = 'key'\nhosts = 'api.test'";
  unsetenv("CREDENTIALS_DIRECTORY");
  EXPECT_THAT(Open(from_systemd), FailsSaying("LoadCredential="));
  setenv("CREDENTIALS_DIRECTORY", folder_.path().c_str(), 1);
  ASSERT_THAT(Open(from_systemd), IsOk());
  EXPECT_EQ(Header(), "Authorization: Bearer first-value");
  folder_.Write("key", "other-value");
  EXPECT_EQ(Header(), "Authorization: Bearer other-value");
}

TEST_F(SecretStoreTest, AFileRotatesInPlaceByRenameAndByALinkSwap) {
  ASSERT_THAT(Open(kFromFile), IsOk());
  const auto in_flight = *store_->Find("default", "api-key");
  EXPECT_EQ(*store_->Find("default", "api-key"), in_flight);

  const auto time = fs::last_write_time(folder_ / "key");
  fs::last_write_time(folder_.Write("key", "other-value\n"), time);
  EXPECT_EQ(Header(), "Authorization: Bearer other-value");

  fs::rename(folder_.Write("draft", "third-value"), folder_ / "key");
  EXPECT_EQ(Header(), "Authorization: Bearer third-value");

  fs::remove(folder_ / "key");
  fs::create_symlink("..data/key", folder_ / "key");
  for (const std::string version : {"fourth", "fifth"}) {
    fs::create_directory(folder_ / version);
    folder_.Write(version + "/key", version + "-value");
    fs::create_symlink(version, folder_ / "..data_tmp");
    fs::rename(folder_ / "..data_tmp", folder_ / "..data");
    EXPECT_EQ(Header(), "Authorization: Bearer " + version + "-value");
  }
  EXPECT_EQ(Redactor({in_flight}).Redact("first-value"), "sandboxd-secret-api-key");
}

TEST_F(SecretStoreTest, AFileThatGoesBadFailsClosedUntilItIsMended) {
  ASSERT_THAT(Open(kFromFile), IsOk());
  folder_.Write("key", "two-lines\nof-text");
  EXPECT_EQ(Header(), "no value");
  fs::remove(folder_ / "key");
  const auto credential = *store_->Find("default", "api-key");
  EXPECT_TRUE(credential->IsFor("api.test", 443));
  EXPECT_THAT(credential->header_value(),
              AllOf(FailsSaying("no valid value"), Not(FailsSaying(folder_.path().native()))));
  ASSERT_EQ(mkfifo((folder_ / "key").c_str(), 0600), 0);
  EXPECT_EQ(Header(), "no value");
  fs::remove(folder_ / "key");
  folder_.Write("key", "first-value");
  EXPECT_EQ(Header(), "Authorization: Bearer first-value");
}

TEST_F(SecretStoreTest, ATenantsOwnSecretIsPrivateAndOutlastsARestart) {
  ASSERT_THAT(Open(), IsOk());
  ASSERT_THAT(Put("acme", "api-key", "old-value"), IsOk());
  ASSERT_THAT(Put("acme", "api-key", "new-\"value\"\n"), IsOk());
  EXPECT_EQ(fs::status(folder_ / "secrets/acme/api-key.json").permissions(), fs::perms(0600));
  EXPECT_EQ(fs::status(folder_ / "secrets").permissions(), fs::perms(0700));
  const fs::path torn = folder_.Write("secrets/acme/other.json.new", "{\"ver");

  ASSERT_THAT(Open(), IsOk());
  EXPECT_EQ(Header("acme"), "x-key: new-\"value\"");
  EXPECT_EQ(Header("default"), "not found");
  EXPECT_FALSE(fs::exists(torn));
  EXPECT_EQ(Await(store_->Delete("acme", "api-key")).value(), true);
  EXPECT_EQ(Await(store_->Delete("acme", "api-key")).value(), false);
  ASSERT_THAT(Open(), IsOk());
  EXPECT_EQ(Header("acme"), "not found");
}

TEST_F(SecretStoreTest, ATenantsOwnSecretTakesThePlaceOfTheConfigs) {
  ASSERT_THAT(Open(kFromFile), IsOk());
  ASSERT_THAT(Put("default", "api-key", "own-value"), IsOk());
  EXPECT_EQ(Header(), "x-key: own-value");
  EXPECT_THAT(store_->List("default"),
              ElementsAre(Field(&SecretBinding::defined_in_config, false)));
  EXPECT_EQ(Await(store_->Delete("default", "api-key")).value(), true);
  EXPECT_EQ(Header(), "Authorization: Bearer first-value");
  EXPECT_THAT(Await(store_->Delete("default", "api-key")), FailsWith(Reason::kDefinedInConfig, ""));
}

TEST_F(SecretStoreTest, RefusesABadPutAndKeepsWhatItHad) {
  ASSERT_THAT(Open(), IsOk());
  ASSERT_THAT(Put("acme", "api-key", "old-value"), IsOk());
  EXPECT_THAT(Put("nobody", "api-key", "new-value"), FailsWith(Reason::kTenantNotFound, "nobody"));
  EXPECT_THAT(Put("acme", "../a", "new-value"), FailsWith(Reason::kInvalidArgument, "name"));
  EXPECT_THAT(Put("acme", "api-key", "new\r\nvalue"), FailsWith(Reason::kInvalidArgument, "line"));
  EXPECT_THAT(WithFullDisk([&] { return Put("acme", "api-key", "new-value"); }),
              FailsWith(Reason::kStateUnavailable, "api-key"));
  EXPECT_EQ(Header("acme"), "x-key: old-value");
  ASSERT_THAT(Open(), IsOk());
  EXPECT_EQ(Header("acme"), "x-key: old-value");
}

Task<> PutAndCount(SecretStore* store, std::string name, int* refused) {
  SecretBinding binding = {.name = std::move(name), .hosts = {"api.test"}};
  const auto put = co_await store->Put("acme", std::move(binding), Secret("some-value"));
  if (ReasonOf(put.status()) == Reason::kLimitReached) ++*refused;
}

TEST_F(SecretStoreTest, TheLimitHoldsUnderParallelPuts) {
  // Most are copies, since each put waits for the disk.
  ASSERT_THAT(Open(), IsOk());
  ASSERT_THAT(Put("acme", "key0", "old-value"), IsOk());
  const std::filesystem::path own = folder_.path() / "secrets/acme";
  for (size_t i = 1; i < kMaxSecretsPerTenant - 5; ++i) {
    std::filesystem::copy_file(own / "key0.json", own / absl::StrCat("copy", i, ".json"));
  }
  ASSERT_THAT(Open(), IsOk());
  int refused = 0;
  TaskGroup puts;
  for (size_t i = 1; i <= 10; ++i) {
    puts.Spawn(PutAndCount(store_.get(), absl::StrCat("key", i), &refused));
  }
  Await(puts.Join());
  EXPECT_EQ(refused, 5);
  EXPECT_EQ(store_->List("acme").size(), kMaxSecretsPerTenant);
  EXPECT_THAT(Put("acme", "key0", "new-value"), IsOk());
}

TEST_F(SecretStoreTest, DeletingATenantTakesEvenASecretThatWasBeingPut) {
  ASSERT_THAT(Open(), IsOk());
  ASSERT_THAT(Put("default", "api-key", "kept-value"), IsOk());
  int refused = 0;
  TaskGroup cancelled;
  cancelled.Spawn(PutAndCount(store_.get(), "late", &refused));
  cancelled.Cancel();
  ASSERT_THAT(Await(store_->DeleteTenant("acme")), IsOk());
  EXPECT_THAT(store_->List("acme"), IsEmpty());
  EXPECT_FALSE(fs::exists(folder_ / "secrets/acme"));
  EXPECT_THAT(Await(store_->DeleteTenant("acme")), IsOk());
  EXPECT_THAT(Await(store_->DeleteTenant("..")), Not(IsOk()));
  EXPECT_EQ(Header(), "x-key: kept-value");
}

TEST_F(SecretStoreTest, NamesAStoredFileThatItCannotUse) {
  fs::create_directories(folder_ / "secrets/acme");
  folder_.Write("secrets/acme/a.json", R"({"value": "made-up-value)");
  EXPECT_THAT(Open(), AllOf(FailsSaying("a.json"), Not(FailsSaying("made-up"))));
  folder_.Write("secrets/acme/a.json", R"({"version": 2})");
  EXPECT_THAT(Open(), FailsSaying("another version"));
}

}  // namespace
}  // namespace sandboxd
