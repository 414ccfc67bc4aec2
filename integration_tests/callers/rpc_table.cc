#include "integration_tests/callers/rpc_table.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/str_replace.h"
#include "sandboxd/v1/admin.pb.h"
#include "sandboxd/v1/agent.pb.h"
#include "sandboxd/v1/approval.pb.h"
#include "sandboxd/v1/audit.pb.h"
#include "sandboxd/v1/code.pb.h"
#include "sandboxd/v1/exec.pb.h"
#include "sandboxd/v1/fake.pb.h"
#include "sandboxd/v1/file.pb.h"
#include "sandboxd/v1/image.pb.h"
#include "sandboxd/v1/operations.pb.h"
#include "sandboxd/v1/port.pb.h"
#include "sandboxd/v1/sandbox.pb.h"
#include "sandboxd/v1/snapshot.pb.h"
#include "sandboxd/v1/usage.pb.h"
#include "sandboxd/v1/volume.pb.h"

namespace sandboxd::test {
namespace {

using google::protobuf::Message;

template <typename Request>
RpcRow Row(Needs needs, std::string request = "") {
  const google::protobuf::ServiceDescriptor& service = *Request::descriptor()->file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    if (service.method(i)->input_type() == Request::descriptor()) {
      return {service.method(i), needs, std::move(request)};
    }
  }
  std::abort();
}

RpcRow BeyondFake(RpcRow row, std::string reason = "CAPABILITY_MISSING") {
  row.beyond_fake = std::move(reason);
  return row;
}

std::unique_ptr<Message> New(const google::protobuf::Descriptor* type) {
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

std::unique_ptr<Message> RequestOf(const RpcRow& row, const RpcNames& names,
                                   const std::string& more) {
  std::unique_ptr<Message> request = New(row.method->input_type());
  ParseText(absl::StrReplaceAll(row.request, names), *request);
  EXPECT_TRUE(request->MergeFromString(more));
  return request;
}

}  // namespace

RpcCall::RpcCall(const Client& client, const RpcRow& row, const RpcNames& names,
                 const std::string& more)
    : UntypedCall(client.channel(), client.metadata(), *RequestOf(row, names, more)),
      response_type_(row.method->output_type()) {
  WritesDone();
}

std::unique_ptr<Message> RpcCall::Read() {
  std::unique_ptr<Message> response = New(response_type_);
  return ReadInto(*response) ? std::move(response) : nullptr;
}

// NOLINTNEXTLINE(readability-function-size): one line for each RPC.
std::vector<RpcRow> RpcTable() {
  using enum Needs;
  const std::string box = "sandbox_id: '$BOX' ";
  const std::string exec = box + "exec_id: '$EXEC' ";
  const std::string file = box + "path: 'file' ";
  const std::string folder = box + "path: '/workspace' ";
  const std::string tenant = "tenant: '$TENANT' ";
  const std::string task = "task { agent_id: 'shell' prompt: 'true' } ";
  const std::string run = box + "run_id: 'run'";
  std::string empty_tar;
  for (int i = 0; i < 1024; ++i) empty_tar += "\\0";
  return {
      Row<v1::CreateSandboxRequest>(kUser),
      Row<v1::CreateSandboxWithUploadsRequest>(kUser, "create {}"),
      Row<v1::GetSandboxRequest>(kSandboxUser, box),
      Row<v1::ListSandboxesRequest>(kSandboxUser, "include_ended: true"),
      Row<v1::RenewSandboxRequest>(kUser, box),
      Row<v1::SetNetworkRequest>(kSandboxUser, box + "network { mode: NETWORK_MODE_NONE }"),
      BeyondFake(Row<v1::PauseSandboxRequest>(kUser, box)),
      Row<v1::ResumeSandboxRequest>(kUser, box),
      Row<v1::DeleteSandboxRequest>(kUser, box),
      Row<v1::GetUsageRequest>(kSandboxUser, box),
      Row<v1::WatchEventsRequest>(kSandboxUser, box),
      Row<v1::ListBackendsRequest>(kUser),

      Row<v1::RunRequest>(kSandboxUser, box + "command { shell: 'true' }"),
      Row<v1::StartRequest>(kSandboxUser, box + "command { shell: 'true' }"),
      Row<v1::AttachRequest>(kSandboxUser, exec),
      Row<v1::WriteStdinRequest>(kSandboxUser, exec + "data: 'x'"),
      Row<v1::ResizeRequest>(kSandboxUser, exec + "size { rows: 9 columns: 9 }"),
      Row<v1::SignalRequest>(kSandboxUser, exec + "signal: 9"),
      Row<v1::WaitRequest>(kSandboxUser, exec + "timeout { nanos: 1 }"),
      Row<v1::ListExecsRequest>(kSandboxUser, box),

      BeyondFake(Row<v1::CreateContextRequest>(kSandboxUser, box)),
      BeyondFake(Row<v1::ListContextsRequest>(kSandboxUser, box)),
      BeyondFake(Row<v1::DeleteContextRequest>(kSandboxUser, box + "context_id: 'python'")),
      BeyondFake(Row<v1::RunCellRequest>(kSandboxUser, box)),
      BeyondFake(Row<v1::StreamCellRequest>(kSandboxUser, box)),
      BeyondFake(Row<v1::InterruptCellRequest>(kSandboxUser, box)),

      Row<v1::ListAgentsRequest>(kUser),
      Row<v1::PlanAgentRunRequest>(kUser, task),
      BeyondFake(Row<v1::StartAgentRunRequest>(kUser, box + task + "request_id: 'run'")),
      BeyondFake(Row<v1::AttachAgentRunRequest>(kSandboxUser, run), "AGENT_RUN_NOT_FOUND"),
      BeyondFake(Row<v1::GetAgentRunRequest>(kSandboxUser, run), "AGENT_RUN_NOT_FOUND"),
      Row<v1::ListAgentRunsRequest>(kSandboxUser, box),
      BeyondFake(Row<v1::CancelAgentRunRequest>(kSandboxUser, run), "AGENT_RUN_NOT_FOUND"),

      Row<v1::ReadFileRequest>(kSandboxUser, file),
      Row<v1::WriteFileRequest>(kSandboxUser, file + "data: 'x' finish: true"),
      Row<v1::StatRequest>(kSandboxUser, file),
      Row<v1::ListDirectoryRequest>(kSandboxUser, folder),
      Row<v1::MakeDirectoryRequest>(kSandboxUser, box + "path: 'new'"),
      Row<v1::MoveRequest>(kSandboxUser, file + "destination: 'moved'"),
      Row<v1::RemoveRequest>(kSandboxUser, file),
      Row<v1::ChmodRequest>(kSandboxUser, file + "mode: 0"),
      Row<v1::ReadTreeRequest>(kSandboxUser, folder),
      Row<v1::WriteTreeRequest>(kSandboxUser, folder + "finish: true data: '" + empty_tar + "'"),
      Row<v1::WatchFilesRequest>(kSandboxUser, folder),

      BeyondFake(Row<v1::ConnectPortRequest>(kSandboxUser, box + "port: 3000")),
      BeyondFake(Row<v1::WaitForPortRequest>(kSandboxUser, box + "port: 3000")),
      BeyondFake(Row<v1::ExposePortRequest>(kUser, box + "port: 3000")),
      BeyondFake(Row<v1::ListPortsRequest>(kSandboxUser, box)),
      BeyondFake(Row<v1::ClosePortRequest>(kSandboxUser, box + "port: 3000")),

      // The tests of workspaces check that tenants have their own, on a backend that has any.
      BeyondFake(Row<v1::PullImageRequest>(kUser, "reference: 'a.test/a'")),
      BeyondFake(Row<v1::ImportImageRequest>(kUser, "finish: true")),
      BeyondFake(Row<v1::GetImageRequest>(kUser, "reference: 'a'"), "IMAGE_NOT_FOUND"),
      Row<v1::ListImagesRequest>(kUser),
      BeyondFake(Row<v1::DeleteImageRequest>(kUser, "reference: 'a'"), ""),
      Row<v1::PruneImagesRequest>(kUser),
      BeyondFake(Row<v1::CreateSnapshotRequest>(kUser, box)),
      BeyondFake(Row<v1::GetSnapshotRequest>(kUser, "snapshot_id: 'a'"), "SNAPSHOT_NOT_FOUND"),
      Row<v1::ListSnapshotsRequest>(kUser),
      BeyondFake(Row<v1::DeleteSnapshotRequest>(kUser, "snapshot_id: 'a'"), ""),
      BeyondFake(Row<v1::CreateVolumeRequest>(kUser, "name: 'a'")),
      Row<v1::ListVolumesRequest>(kUser),
      BeyondFake(Row<v1::DeleteVolumeRequest>(kUser, "name: 'a'"), ""),

      Row<v1::ListApprovalsRequest>(kApprover, box),
      Row<v1::WatchApprovalsRequest>(kApprover, box),
      Row<v1::DecideApprovalRequest>(kApprover,
                                     "approval_id: '$APPROVAL' decision: DECISION_APPROVE"),

      Row<v1::ReadAuditRequest>(kAdmin, tenant),
      Row<v1::VerifyAuditRequest>(kAdmin),

      Row<v1::ReloadConfigRequest>(kAdmin),
      Row<v1::DrainRequest>(kAdmin),
      Row<v1::UndrainRequest>(kAdmin),
      Row<v1::GetDrainRequest>(kAdmin),
      Row<v1::CreateBackupRequest>(kAdmin),

      Row<v1::ReportUsageRequest>(kUserOrAdmin),
      Row<v1::ReportUsageRequest>(kUserOrAdmin, tenant),

      Row<v1::GetCallerRequest>(kAnyCaller),
      Row<v1::CreateTenantRequest>(kAdmin, "tenant { name: 'new' }"),
      Row<v1::GetTenantRequest>(kAdmin, "name: '$TENANT'"),
      Row<v1::ListTenantsRequest>(kAdmin),
      Row<v1::UpdateTenantRequest>(kAdmin, "tenant { name: '$TENANT' allow_native: true }"),
      Row<v1::DeleteTenantRequest>(kAdmin, "name: '$TENANT'"),
      Row<v1::CreateTokenRequest>(kUserOrAdmin, box),
      Row<v1::CreateTokenRequest>(kUserOrAdmin, box + tenant),
      Row<v1::CreateTokenRequest>(kAdmin, tenant),
      Row<v1::ListTokensRequest>(kUserOrAdmin),
      Row<v1::ListTokensRequest>(kUserOrAdmin, tenant),
      Row<v1::RevokeTokenRequest>(kUserOrAdmin, "token_id: '$TOKEN'"),
      Row<v1::PutSecretRequest>(
          kAdmin, tenant + "secret { name: 'key' hosts: 'other.test' } value: 'made-up-value'"),
      Row<v1::ListSecretsRequest>(kUserOrAdmin),
      Row<v1::ListSecretsRequest>(kUserOrAdmin, tenant),
      Row<v1::DeleteSecretRequest>(kAdmin, tenant + "name: 'key'"),

      Row<v1::AddScriptRequest>(kAdmin, box + "pattern: '*'"),
      Row<v1::AddFaultRequest>(kAdmin, box + "method: 'Stat' reason: ERROR_REASON_INTERNAL"),
      Row<v1::LoseSandboxRequest>(kAdmin, box),
      Row<v1::ListCallsRequest>(kAdmin, box),
      Row<v1::ResetRequest>(kAdmin, box),
  };
}

}  // namespace sandboxd::test
