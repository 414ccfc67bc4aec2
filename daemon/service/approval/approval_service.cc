#include "daemon/service/approval/approval_service.h"

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/random_id.h"
#include "daemon/policy/approvals.h"
#include "daemon/service/messages.h"
#include "daemon/service/paging.h"
#include "daemon/service/rpc.h"
#include "daemon/service/validation.h"
#include "sandboxd/v1/approval.pb.h"

namespace sandboxd {
namespace {

static_assert(Same(ApprovalState::kPending, v1::APPROVAL_STATE_PENDING));
static_assert(Same(ApprovalState::kApproved, v1::APPROVAL_STATE_APPROVED));
static_assert(Same(ApprovalState::kDenied, v1::APPROVAL_STATE_DENIED));
static_assert(Same(ApprovalState::kExpired, v1::APPROVAL_STATE_EXPIRED));
static_assert(Same(ApprovalState::kWithdrawn, v1::APPROVAL_STATE_WITHDRAWN));

constexpr std::string_view kApprovalList = "approvals";
constexpr size_t kMaxPageBytes = size_t{3} << 20U;
constexpr size_t kMaxCommentBytes = 1024;
constexpr std::chrono::hours kLongestMemory{24};

void WriteApproval(const Approval& approval, v1::Approval& message) {
  const ApprovalRequest& request = *approval.request;
  message.set_id(request.id);
  message.set_state(static_cast<v1::ApprovalState>(approval.state));
  message.set_action(request.action);
  message.set_summary(request.summary);
  for (const ApprovalDetail& detail : request.details) {
    v1::ApprovalDetail& written = *message.add_details();
    written.set_name(detail.name);
    written.mutable_values()->Add(detail.values.begin(), detail.values.end());
  }
  message.set_rule(request.rule);
  message.set_requester(ToUtf8(request.requester));
  message.set_tenant(request.sandbox.tenant);
  message.set_sandbox_id(request.sandbox.id);
  WriteTime(request.create_time, *message.mutable_create_time());
  WriteTime(request.expire_time, *message.mutable_expire_time());
  message.set_approver(ToUtf8(approval.approver));
  message.set_comment(approval.comment);
}

// A name would select nothing, and so look as if nothing were pending.
absl::Status CheckFilter(const std::string& sandbox_id) {
  if (sandbox_id.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckSandboxId(sandbox_id));
  if (sandbox_id.starts_with(kSandboxIdPrefix)) return absl::OkStatus();
  return InvalidField("sandbox_id", Quoted(sandbox_id), " must be an id, which starts with ",
                      kSandboxIdPrefix, ", and not a name");
}

absl::StatusOr<Answer> ReadAnswer(const v1::DecideApprovalRequest& request) {
  if (request.approval_id().empty()) return InvalidField("approval_id", "must not be empty");
  Answer answer = {.approval_id = request.approval_id(),
                   .approve = request.decision() == v1::DECISION_APPROVE,
                   .comment = request.comment()};
  if (!answer.approve && request.decision() != v1::DECISION_DENY) {
    return InvalidField("decision", "must be APPROVE or DENY");
  }
  if (answer.comment.size() > kMaxCommentBytes) {
    return InvalidField("comment", "has ", answer.comment.size(), " bytes, and the most is ",
                        kMaxCommentBytes);
  }
  ASSIGN_OR_RETURN(answer.remember, ReadDuration("remember", request.remember()));
  if (answer.remember > kLongestMemory) return InvalidField("remember", "may be at most 24h");
  if (answer.remember.count() > 0 && !answer.approve) {
    return InvalidField("remember", "goes only with APPROVE; to refuse for good, add a rule");
  }
  return answer;
}

class ApprovalService {
 public:
  explicit ApprovalService(Approvals& approvals) : approvals_(approvals) {}

  Task<absl::StatusOr<v1::ListApprovalsResponse>> List(const Caller& caller,
                                                       v1::ListApprovalsRequest request) {
    CO_RETURN_IF_ERROR(CheckFilter(request.sandbox_id()));
    ApprovalQuery query = {.sandbox_id = request.sandbox_id(),
                           .include_settled = request.include_settled()};
    CO_ASSIGN_OR_RETURN(query.after,
                        ReadNumberToken("page_token", kApprovalList, request.page_token()));
    const uint32_t page_size = PageSize(request.page_size(), 100, 1000);
    v1::ListApprovalsResponse response;
    uint32_t count = 0;
    size_t bytes = 0;
    const uint64_t next = approvals_.board().List(caller, query, [&](const Approval& approval) {
      bytes += approval.request->bytes;
      ++count;
      if (count > page_size || (count > 1 && bytes > kMaxPageBytes)) return false;
      WriteApproval(approval, *response.add_approvals());
      return true;
    });
    if (next != 0) response.set_next_page_token(MakeToken(kApprovalList, absl::StrCat(next)));
    co_return response;
  }

  Task<absl::Status> Watch(const Caller& caller, v1::WatchApprovalsRequest request,
                           Sink<v1::WatchApprovalsResponse> reply) {
    CO_RETURN_IF_ERROR(CheckFilter(request.sandbox_id()));
    const Sink<std::optional<Approval>> reader = [&](const std::optional<Approval>& approval) {
      v1::WatchApprovalsResponse response;
      if (approval) WriteApproval(*approval, *response.mutable_approval());
      return reply(std::move(response));
    };
    co_return co_await approvals_.board().Watch(caller, request.sandbox_id(), reader);
  }

  Task<absl::StatusOr<v1::DecideApprovalResponse>> Decide(const Caller& caller,
                                                          v1::DecideApprovalRequest request) {
    CO_ASSIGN_OR_RETURN(const Answer answer, ReadAnswer(request));
    CO_ASSIGN_OR_RETURN(const Approval approval, approvals_.Decide(caller, answer));
    v1::DecideApprovalResponse response;
    WriteApproval(approval, *response.mutable_approval());
    co_return response;
  }

 private:
  Approvals& approvals_;
};

}  // namespace

void AddApprovalService(Routes& routes, Approvals& approvals) {
  auto& service = routes.Own<ApprovalService>(approvals);
  routes.Add(service, &ApprovalService::List, Access::kApprover);
  routes.Add(service, &ApprovalService::Watch, Access::kApprover);
  routes.Add(service, &ApprovalService::Decide, Access::kApprover);
}

}  // namespace sandboxd
