#include "daemon/policy/approvals.h"

#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/async/condition.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/span.h"

namespace sandboxd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxShownCommentBytes = 1024;

// Whether one party stands behind both, be it by way of a token on either side.
bool IsRequester(const Caller& caller, const ApprovalRequest& request) {
  const auto asked = [&](const std::string& name) {
    return !name.empty() && (name == request.requester || name == request.accountable);
  };
  return asked(caller.name) || asked(caller.accountable);
}

AuditRecord AskRecord(const Question& question, const std::string& id) {
  AuditRecord record = {
      .action = "approval.ask",
      .caller = question.requester,
      .tenant = question.sandbox.tenant,
      .sandbox = &question.sandbox,
      .details = {{"approval", id}, {"held_action", question.action}, {"rule", question.rule}}};
  record.details.insert(record.details.end(), question.details.begin(), question.details.end());
  return record;
}

AuditRecord DecideRecord(const ApprovalRequest& request, std::string_view caller,
                         ApprovalState state, const std::string& comment) {
  AuditRecord record = {.action = "approval.decide",
                        .caller = caller,
                        .tenant = request.sandbox.tenant,
                        .sandbox = &request.sandbox,
                        .outcome = state == ApprovalState::kApproved ? kAllowed : kDenied,
                        .details = {{"approval", request.id},
                                    {"held_action", request.action},
                                    {"requester", request.requester},
                                    {"state", std::string(NameOf(state))}}};
  if (!comment.empty()) record.details.emplace_back("comment", comment);
  return record;
}

absl::Status OutcomeOf(const Approval& approval, std::chrono::nanoseconds timeout) {
  if (approval.state == ApprovalState::kApproved) return absl::OkStatus();
  std::string what = "it was withdrawn";
  if (approval.state == ApprovalState::kExpired) {
    what = absl::StrCat("nobody answered within ", FormatDuration(timeout),
                        "; an approver can, with `sandboxctl approvals`");
  } else if (approval.state == ApprovalState::kDenied) {
    what = Printable(approval.approver) + " denied it";
    if (!approval.comment.empty()) what += ": " + Quoted(approval.comment, kMaxShownCommentBytes);
  }
  return Error(Reason::kApprovalDenied, approval.request->rule, " held this for approval (",
               approval.request->id, "), and ", what);
}

}  // namespace

struct Approvals::Pending : std::enable_shared_from_this<Pending> {
  Pending(Approvals& owner, const SandboxFacts& sandbox)
      : place(owner.places_, sandbox.tenant, sandbox.id),
        bytes(owner.bytes_, sandbox.tenant, sandbox.id),
        deadline(Clock::now() + owner.timeout_) {}

  bool open() const { return approval.state == ApprovalState::kPending; }

  Approval approval;
  std::string identity;
  Allowance::Share place;
  Allowance::Share bytes;
  Clock::time_point deadline;
  int askers = 0;
  Condition settled;
};

struct Approvals::Remembered {
  Remembered(Allowance& memories, const ApprovalRequest& request, Clock::time_point end)
      : approval_id(request.id),
        tenant(request.sandbox.tenant),
        until(end),
        place(memories, tenant, request.sandbox.id) {}

  std::string approval_id;
  std::string tenant;
  Clock::time_point until;
  Allowance::Share place;
};

Approvals::Approvals(const PolicySettings& settings, AuditLog& audit, const ApprovalLimits& limits)
    : timeout_(settings.approval_timeout),
      bytes_of_one_(limits.bytes_of_one),
      audit_(audit),
      places_(limits.pending),
      bytes_(limits.pending_bytes),
      memories_(limits.remembered),
      board_(limits.board) {}

Approvals::~Approvals() = default;

Task<absl::Status> Approvals::Ask(Question question) {
  std::string identity = IdentityOf(question);
  if (const Remembered* const remembered = Recall(identity)) {
    if (question.approval_id != nullptr) *question.approval_id = remembered->approval_id;
    AuditRecord record = AskRecord(question, remembered->approval_id);
    record.details.emplace_back("remembered", true);
    co_return audit_.Require(record).status();
  }
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Pending> pending, Open(question, std::move(identity)));
  if (question.approval_id != nullptr) *question.approval_id = pending->approval.request->id;
  // The approval has its own copy, which is the one that is counted.
  question.details.clear();
  question.confidential.clear();

  ++pending->askers;
  const absl::Cleanup leave = [&] {
    if (--pending->askers == 0 && pending->open()) Refuse(*pending, ApprovalState::kWithdrawn);
  };
  TraceSpan span(SpanKind::kInternal, "approval");
  co_await WithTimeout(pending->deadline - Clock::now(), NextNotification(pending->settled));
  if (pending->open()) Refuse(*pending, ApprovalState::kExpired);
  span.Set("sandboxd.approval.state", NameOf(pending->approval.state));
  span.End();
  co_return OutcomeOf(pending->approval, timeout_);
}

absl::StatusOr<Approval> Approvals::Decide(const Caller& caller, const Answer& answer) {
  const Approval* const known = board_.Find(caller, answer.approval_id);
  if (known == nullptr) {
    return Error(Reason::kApprovalNotFound, "there is no approval ", Quoted(answer.approval_id),
                 "; a settled one is kept for 10 minutes");
  }
  const ApprovalRequest& request = *known->request;
  if (answer.approve && IsRequester(caller, request)) {
    absl::Status refusal =
        Error(Reason::kSelfApproval, Printable(caller.name), " asked for ", request.id,
              ", itself or by way of a token, so another approver must approve it");
    AuditRecord record = DecideRecord(request, caller.name, known->state, answer.comment);
    record.outcome = kDenied;
    record.details.emplace_back("error", std::string(refusal.message()));
    audit_.Note(record);
    return refusal;
  }
  if (known->state != ApprovalState::kPending) {
    const bool same_state =
        known->state == (answer.approve ? ApprovalState::kApproved : ApprovalState::kDenied);
    if (same_state && known->remember == answer.remember) return *known;
    return Error(Reason::kApprovalSettled, "approval ", request.id, " is already ",
                 NameOf(known->state), same_state ? ", with another `remember`" : "");
  }

  Pending& pending = *pending_.at(request.id);
  if (answer.approve) RETURN_IF_ERROR(Approve(caller, pending, answer));
  pending.approval.approver = caller.name;
  pending.approval.comment = answer.comment;
  pending.approval.remember = answer.remember;
  if (answer.approve) {
    Settle(pending, ApprovalState::kApproved);
  } else {
    Refuse(pending, ApprovalState::kDenied);
  }
  return pending.approval;
}

void Approvals::Reconfigure(const PolicySettings& settings) {
  timeout_ = settings.approval_timeout;
  remembered_.clear();
}

void Approvals::ForgetTenant(std::string_view tenant) {
  std::vector<Pending*> orphans;
  for (const auto& [id, pending] : pending_) {
    if (pending->approval.request->sandbox.tenant == tenant) orphans.push_back(pending);
  }
  for (Pending* const pending : orphans) Refuse(*pending, ApprovalState::kWithdrawn);
  absl::erase_if(remembered_, [&](const auto& entry) { return entry.second->tenant == tenant; });
  board_.Forget(tenant);
}

absl::StatusOr<std::shared_ptr<Approvals::Pending>> Approvals::Open(const Question& question,
                                                                    std::string identity) {
  if (question.shared) {
    const auto found = shared_.find(identity);
    if (found != shared_.end()) return found->second->shared_from_this();
  }
  const auto request =
      std::make_shared<const ApprovalRequest>(MakeApprovalRequest(question, timeout_));
  if (request->bytes > bytes_of_one_) {
    return Error(Reason::kLimitReached, request->rule,
                 " holds this for approval, but it is too large to show an approver (over ",
                 FormatSize(bytes_of_one_), "); do it in parts");
  }
  auto pending = std::make_shared<Pending>(*this, question.sandbox);
  const bool has_place = pending->place.Take(1);
  if (!has_place || !pending->bytes.Take(request->bytes)) {
    return Error(Reason::kLimitReached, request->rule, " holds this for approval, but ",
                 (has_place ? pending->bytes : pending->place).full(),
                 " has too much waiting for an approver; retry once some is decided");
  }
  RETURN_IF_ERROR(audit_.Require(AskRecord(question, request->id)));

  pending->approval.request = request;
  pending->identity = std::move(identity);
  pending_[request->id] = pending.get();
  if (question.shared) shared_[pending->identity] = pending.get();
  board_.Post(pending->approval);
  return pending;
}

// Records the approval, and remembers it. After a failure it is still pending.
absl::Status Approvals::Approve(const Caller& caller, Pending& pending, const Answer& answer) {
  const ApprovalRequest& request = *pending.approval.request;
  AuditRecord record = DecideRecord(request, caller.name, ApprovalState::kApproved, answer.comment);
  std::unique_ptr<Remembered> memory;
  if (answer.remember.count() > 0) {
    const Clock::time_point now = Clock::now();
    absl::erase_if(remembered_, [&](const auto& entry) { return entry.second->until <= now; });
    memory = std::make_unique<Remembered>(memories_, request, now + answer.remember);
    if (!memory->place.Take(1)) {
      return Error(Reason::kLimitReached, memory->place.full(),
                   " has too many remembered approvals; approve this one without `remember`");
    }
    record.details.emplace_back("remember", FormatDuration(answer.remember));
  }
  RETURN_IF_ERROR(audit_.Require(record));
  if (memory) remembered_[pending.identity] = std::move(memory);
  return absl::OkStatus();
}

void Approvals::Refuse(Pending& pending, ApprovalState state) {
  const Approval& approval = pending.approval;
  const std::string by = state == ApprovalState::kDenied ? approval.approver : "daemon";
  audit_.Note(DecideRecord(*approval.request, by, state, approval.comment));
  Settle(pending, state);
}

void Approvals::Settle(Pending& pending, ApprovalState state) {
  pending.approval.state = state;
  AddToCounter(kApprovalsMetric, {NameOf(state)});
  pending.place.GiveBack();
  pending.bytes.GiveBack();
  pending_.erase(pending.approval.request->id);
  const auto shared = shared_.find(pending.identity);
  if (shared != shared_.end() && shared->second == &pending) shared_.erase(shared);
  board_.Post(pending.approval);
  pending.settled.NotifyAll();
}

const Approvals::Remembered* Approvals::Recall(const std::string& identity) const {
  const auto found = remembered_.find(identity);
  if (found == remembered_.end() || found->second->until <= Clock::now()) return nullptr;
  return found->second.get();
}

}  // namespace sandboxd
