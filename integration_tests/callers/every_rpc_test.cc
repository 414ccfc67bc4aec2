// Calls each RPC as those who must be refused, and then as one who must not.

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/descriptor.pb.h"
#include "integration_tests/callers/callers_fixture.h"
#include "integration_tests/callers/rpc_table.h"
#include "reflection.pb.h"
#include "sandboxd/v1/operations.pb.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Reflect {
  using Request = grpc::reflection::v1::ServerReflectionRequest;
  using Response = grpc::reflection::v1::ServerReflectionResponse;
};

struct Undrain {
  using Request = v1::UndrainRequest;
  using Response = v1::UndrainResponse;
};

std::set<std::string> ServedMethods(const Client& client) {
  std::set<std::string> methods;
  const Reflect::Response services = Must(client.Call<Reflect>("list_services: '*'"));
  for (const auto& listed : services.list_services_response().service()) {
    const Reflect::Response files =
        Must(client.Call<Reflect>(Field("file_containing_symbol", listed.name())));
    const size_t before = methods.size();
    for (const std::string& bytes : files.file_descriptor_response().file_descriptor_proto()) {
      google::protobuf::FileDescriptorProto file;
      EXPECT_TRUE(file.ParseFromString(bytes));
      for (const auto& service : file.service()) {
        if (file.package() + "." + service.name() != listed.name()) continue;
        for (const auto& method : service.method()) {
          methods.insert(listed.name() + "." + method.name());
        }
      }
    }
    EXPECT_GT(methods.size(), before) << listed.name();
  }
  return methods;
}

// The first response in text format, or the error.
absl::StatusOr<std::string> Try(const Client& client, const RpcRow& row, const RpcNames& names) {
  RpcCall call(client, row, names);
  if (const auto response = call.Read()) return response->ShortDebugString();
  if (absl::Status status = call.Finish(); !status.ok()) return status;
  return "";
}

// All that the caller learns, with the names that it sent itself taken out.
std::string Answer(const Client& client, const RpcRow& row, const RpcNames& names) {
  const absl::StatusOr<std::string> result = Try(client, row, names);
  RpcNames back;
  for (const auto& [placeholder, name] : names) {
    if (absl::StrContains(row.request, placeholder)) back[name] = placeholder;
  }
  return absl::StrReplaceAll(result.ok() ? *result : result.status().ToString(), back);
}

// A tenant with one of everything.
struct Victim {
  Victim(Client daemons_user, const std::string& tenant)
      : admin(std::move(daemons_user)),
        user(CallerOf(admin, tenant)),
        approver(CallerOf(admin, tenant, {v1::ROLE_APPROVER})),
        box(TestSandbox::Create(user,
                                "name: 'victims-box' lease { ttl { seconds: 3600 } } policy { "
                                "exec_rules { effect: RULE_EFFECT_ASK commands: 'held' } }")),
        held(box.Open<rpc::Run>("command { shell: 'held' }")) {
    EXPECT_OK(box.Write("file", "victims-data"));
    EXPECT_OK(admin.Call<rpc::PutSecret>(
        Field("tenant", tenant) +
        "secret { name: 'key' hosts: 'victims.test' } value: 'made-up-value'"));
    const auto token = Must(user.Call<rpc::CreateToken>(Field("sandbox_id", box.id())));
    limited = user.WithToken(token.text());
    v1::ListApprovalsResponse pending;
    EXPECT_TRUE(WaitUntil([&] {
      pending = Must(approver.Call<rpc::ListApprovals>());
      return pending.approvals_size() == 1;
    }));
    names = {{"$TENANT", tenant},
             {"$BOX", box.id()},
             {"$EXEC", box.Spawn("cat", "open_stdin: true terminal { rows: 24 columns: 80 }")},
             {"$TOKEN", token.token().id()},
             {"$APPROVAL", pending.approvals().empty() ? "" : pending.approvals(0).id()}};
  }

  ~Victim() { EXPECT_OK(admin.Call<rpc::DeleteTenant>(Field("name", names["$TENANT"]))); }

  // Changes with all that the tenant owns, and with each call that reaches its sandbox.
  std::string State() const {
    const std::string tenant = Field("tenant", names.at("$TENANT"));
    return absl::StrCat(
        Must(admin.Call<rpc::GetTenant>(Field("name", names.at("$TENANT")))),
        Must(admin.Call<rpc::ListTokens>(tenant)), Must(admin.Call<rpc::ListSecrets>(tenant)),
        Must(admin.Call<rpc::ListCalls>(Field("sandbox_id", box.id()))),
        Must(approver.Call<rpc::ListApprovals>()), Must(user.Call<rpc::ListSandboxes>()));
  }

  Client admin;
  Client user;
  Client approver;
  Client limited = user;
  TestSandbox box;
  Stream<rpc::Run> held;
  RpcNames names;
};

std::vector<v1::Role> RolesThatWillNotDo(Needs needs) {
  if (needs == Needs::kUserOrAdmin) return {v1::ROLE_APPROVER};
  if (needs == Needs::kApprover) return {v1::ROLE_USER, v1::ROLE_ADMIN};
  if (needs == Needs::kAdmin) return {v1::ROLE_USER, v1::ROLE_APPROVER};
  return {v1::ROLE_APPROVER, v1::ROLE_ADMIN};
}

class EveryRpc : public CallersFixture {
 protected:
  void SetUp() override {
    ASSERT_OK(StartWithTls());
    ASSERT_OK(admin().Call<rpc::AddScript>("pattern: '*'"));
    ASSERT_OK(admin().Call<rpc::AddScript>("pattern: 'cat' echo_stdin: true"));
  }

  // Gives `check` each row with a victim that it must leave as it was.
  void ForEachRow(const std::function<void(const RpcRow&, const Victim&)>& check) {
    const Victim victim(admin(), "victims");
    const std::string before = victim.State();
    for (const RpcRow& row : RpcTable()) {
      SCOPED_TRACE(row.method->full_name());
      check(row, victim);
      ASSERT_EQ(victim.State(), before);
    }
  }

  // `outsider` must get the answer that it would get if the victim's things did not exist.
  static void ExpectBlind(const Client& outsider, const RpcRow& row, RpcNames real,
                          bool same_tenant) {
    RpcNames made_up = {{"$TENANT", same_tenant ? real["$TENANT"] : "nobody"},
                        {"$BOX", "sb-" + std::string(20, '0')},
                        {"$EXEC", "ex-" + std::string(20, '0')},
                        {"$TOKEN", "tk-" + std::string(20, '0')},
                        {"$APPROVAL", "ap-" + std::string(20, '0')}};
    const std::string answer = Answer(outsider, row, real);
    EXPECT_THAT(answer, Not(HasSubstr(same_tenant ? "victims-" : "victims")));
    for (const char* id : {"$BOX", "$EXEC", "$TOKEN", "$APPROVAL"}) {
      EXPECT_THAT(answer, Not(HasSubstr(real[id])));
    }
    if (!absl::StrContains(row.request, '$')) return;
    EXPECT_EQ(answer, Answer(outsider, row, made_up));
    real["$BOX"] = "victims-box";
    made_up["$BOX"] = "nobodys-box";
    EXPECT_EQ(Answer(outsider, row, real), Answer(outsider, row, made_up));
  }
};

TEST_F(EveryRpc, IsInTheTable) {
  // These are open to all, and say nothing of any tenant.
  std::set<std::string> known = {"grpc.health.v1.Health.Check", "grpc.health.v1.Health.Watch",
                                 "grpc.reflection.v1.ServerReflection.ServerReflectionInfo",
                                 "grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo"};
  for (const RpcRow& row : RpcTable()) known.emplace(row.method->full_name());
  EXPECT_THAT(ServedMethods(admin()), testing::ContainerEq(known)) << "see rpc_table.cc";
  EXPECT_THAT(ServedMethods(Remote()), testing::ContainerEq(known));
}

TEST_F(EveryRpc, RefusesACallerWithNoCredentialsOrBadOnes) {
  const Client nobody = Remote();
  const Client impostor = admin().WithToken("sbxd_" + std::string(64, '0'));
  ForEachRow([&](const RpcRow& row, const Victim& victim) {
    EXPECT_THAT(Try(nobody, row, victim.names), FailsWith("UNAUTHENTICATED", "no credentials"));
    EXPECT_THAT(Try(impostor, row, victim.names), FailsWith("UNAUTHENTICATED", "unknown"));
  });
}

TEST_F(EveryRpc, RefusesEveryOtherRole) {
  ForEachRow([&](const RpcRow& row, const Victim& victim) {
    if (row.needs == Needs::kAnyCaller) return;
    const Client wrong = CallerOf(admin(), "default", RolesThatWillNotDo(row.needs));
    EXPECT_THAT(Try(wrong, row, victim.names), FailsWith("ROLE_MISSING"));
    if (row.needs != Needs::kApprover) {
      EXPECT_THAT(Try(victim.approver, row, victim.names), FailsWith("ROLE_MISSING"));
    }
    if (row.needs == Needs::kApprover || row.needs == Needs::kAdmin) {
      EXPECT_THAT(Try(victim.user, row, victim.names), FailsWith("ROLE_MISSING"));
    }
  });
}

TEST_F(EveryRpc, KeepsALimitedTokenToItsSandbox) {
  const Client user = CallerOf(admin(), "victims");
  const std::string own = Field("sandbox_id", TestSandbox::Create(user).id());
  const Client sibling = user.WithToken(Must(user.Call<rpc::CreateToken>(own)).text());
  ForEachRow([&](const RpcRow& row, const Victim& victim) {
    if (row.needs == Needs::kAnyCaller || row.needs == Needs::kSandboxUser) {
      ExpectBlind(sibling, row, victim.names, /*same_tenant=*/true);
    } else {
      EXPECT_THAT(Try(victim.limited, row, victim.names), FailsWith("ROLE_MISSING"));
    }
  });
}

TEST_F(EveryRpc, ShowsAnotherTenantNothing) {
  // Not even `default` is special without the role ADMIN.
  const Client other = CallerOf(admin(), "other", {v1::ROLE_USER, v1::ROLE_APPROVER});
  const Client of_default = CallerOf(admin(), "default", {v1::ROLE_USER, v1::ROLE_APPROVER});
  ForEachRow([&](const RpcRow& row, const Victim& victim) {
    ExpectBlind(other, row, victim.names, /*same_tenant=*/false);
    ExpectBlind(of_default, row, victim.names, /*same_tenant=*/false);
    // An admin manages tenants, but does not see into their sandboxes.
    if ((row.needs == Needs::kSandboxUser || row.needs == Needs::kUser) &&
        absl::StrContains(row.request, "$BOX")) {
      ExpectBlind(admin(), row, victim.names, /*same_tenant=*/false);
    }
  });
}

TEST_F(EveryRpc, LetsTheRightCallerThrough) {
  for (const RpcRow& row : RpcTable()) {
    SCOPED_TRACE(row.method->full_name());
    const Victim victim(admin(), "victims");
    const bool will_do_limited = row.needs == Needs::kAnyCaller || row.needs == Needs::kSandboxUser;
    const Client caller = row.needs == Needs::kAdmin
                              ? CallerOf(admin(), "default", {v1::ROLE_ADMIN})
                          : row.needs == Needs::kApprover ? victim.approver
                          : will_do_limited               ? victim.limited
                                                          : victim.user;
    const absl::StatusOr<std::string> response = Try(caller, row, victim.names);
    if (row.method->name() == "Drain") {
      ASSERT_OK(admin().Call<Undrain>());
    }
    if (row.beyond_fake) {
      EXPECT_THAT(response, row.beyond_fake->empty() ? IsOk() : FailsWith(*row.beyond_fake));
      continue;
    }
    ASSERT_OK(response);
    if (row.method->output_type()->FindFieldByName("existed") != nullptr) {
      EXPECT_THAT(*response, HasSubstr("existed: true"));
    }
  }
}

TEST_F(EveryRpc, RefusesAnOptionOfANewerClient) {
  const Client caller =
      CallerOf(admin(), "default", {v1::ROLE_USER, v1::ROLE_APPROVER, v1::ROLE_ADMIN});
  const std::string option = "\xB8\x3E\x01";  // Field 999 is 1.
  ForEachRow([&](const RpcRow& row, const Victim& victim) {
    EXPECT_THAT(RpcCall(caller, row, victim.names, option).Finish(),
                FailsWith("INVALID_ARGUMENT", "Request has field number 999"));
  });
  v1::CreateSandboxRequest request;
  ASSERT_TRUE(request.mutable_manifest()->add_setup()->ParseFromString(option));
  EXPECT_THAT(caller.Call<rpc::CreateSandbox>(request),
              FailsWith("INVALID_ARGUMENT", "has field number 999"));
}

TEST_F(EveryRpc, WatchesPassOverAnotherTenant) {
  const Client other = CallerOf(admin(), "other", {v1::ROLE_USER, v1::ROLE_APPROVER});
  Stream<rpc::WatchEvents> events = Watch(other);
  const Victim earlier(admin(), "victims");
  Stream<rpc::WatchApprovals> approvals = other.Open<rpc::WatchApprovals>();
  EXPECT_FALSE(approvals.Read().value().has_approval());
  const Victim later(admin(), "more-victims");
  EXPECT_THAT(Must(other.Call<rpc::ListApprovals>()).approvals(), testing::IsEmpty());

  const TestSandbox own = TestSandbox::Create(other, "policy { exec_default: RULE_EFFECT_ASK }");
  const Stream<rpc::Run> held = own.Open<rpc::Run>("command { shell: 'true' }");
  EXPECT_EQ(events.Read().value().event().sandbox_id(), own.id());
  EXPECT_EQ(approvals.Read().value().approval().sandbox_id(), own.id());
}

}  // namespace
}  // namespace sandboxd::test
