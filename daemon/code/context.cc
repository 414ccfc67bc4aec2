#include "daemon/code/context.h"

#include <array>
#include <chrono>
#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/code/kernel_command.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxWaitingCells = 64;
constexpr size_t kRememberedCells = 1024;
// A kernel that takes longer than this to answer is taken to be running a cell.
constexpr std::chrono::milliseconds kIdleAnswerTime{500};

absl::Status Reused(std::string_view id, std::string_view what) {
  return Error(Reason::kRequestIdReused, "the request id ", Quoted(id), " was used for another ",
               what);
}

// The result lives no longer than `use`.
Patience PatienceOf(const PassiveUse& use) {
  return [&use](std::chrono::nanoseconds time) { return use->GiveTime(time); };
}

void RecordEnd(const Cell& cell, const absl::Status& status, AuditedAction& action) {
  constexpr auto kEnds =
      std::to_array<std::string_view>({"succeeded", "failed", "interrupted", "timed_out"});
  Details details = {{"cell_id", cell.request().id}};
  if (status.ok()) {
    details.emplace_back("end", std::string(kEnds.at(static_cast<size_t>(cell.outcome()) - 1)));
  } else if (ReasonOf(status) != Reason::kContextEnded) {
    details.emplace_back("error", std::string(status.message()));
    action.Finish("interrupted", std::move(details));
    return;
  }
  action.Finish(status, std::move(details));
}

}  // namespace

// A place in the line. Its turn lasts until it is destroyed.
class Context::Place {
 public:
  explicit Place(Context& context) : context_(context) { context_.line_.push_back(this); }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() {
    context_.line_.remove(this);
    context_.changed_.NotifyAll();
  }

  bool has_turn() const { return context_.line_.front() == this && !context_.busy_; }

 private:
  Context& context_;
};

Context::Context(std::string id, std::shared_ptr<Kernel> kernel)
    : id_(std::move(id)), default_of_(LanguageOfDefault(id_)), kernel_(std::move(kernel)) {}

Task<absl::StatusOr<ContextInfo>> Context::Create(PassiveUse use, ContextSpec spec,
                                                  Environment environment, CodeGate gate) {
  {
    const Place place(*this);
    while (!kernel_ && !place.has_turn()) co_await changed_.Wait();
    if (!kernel_) {
      // Its variables alone can make an interpreter run any code.
      Command equivalent = EquivalentCommand(spec, "");
      equivalent.environment = environment;
      CO_ASSIGN_OR_RETURN(AuditedAction action, co_await gate(equivalent));
      const absl::Status started = co_await Start(use, spec, std::move(environment));
      action.Finish(started);
      CO_RETURN_IF_ERROR(started);
    }
  }
  CO_ASSIGN_OR_RETURN(std::optional<ContextInfo> info, co_await Describe(use));
  if (!info) co_return NotFound();
  if (info->spec.fingerprint != spec.fingerprint) co_return Reused(id_, "context");
  co_return *std::move(info);
}

Task<absl::StatusOr<std::optional<ContextInfo>>> Context::Describe(PassiveUse use) {
  const std::shared_ptr<Kernel> kernel = kernel_;
  if (!kernel) co_return std::nullopt;
  CO_RETURN_IF_ERROR(co_await kernel->Refresh(use->processes()));
  co_return kernel->info();
}

Task<absl::StatusOr<bool>> Context::Delete(PassiveUse use) {
  while (!kernel_ && busy_) co_await changed_.Wait();  // It may be starting.
  const std::shared_ptr<Kernel> kernel = kernel_;
  if (!kernel) co_return false;
  CO_RETURN_IF_ERROR(co_await kernel->Discard(use->processes()));
  if (kernel_ == kernel) kernel_.reset();
  co_return true;
}

Task<absl::StatusOr<std::shared_ptr<Cell>>> Context::Submit(PassiveUse use, CellRequest request,
                                                            CodeGate gate) {
  const Place place(*this);
  while (!place.has_turn()) {
    if (current_ && current_->request().id == request.id) {
      if (current_->request().tag != request.tag) co_return Reused(request.id, "cell");
      co_return current_;
    }
    if (current_ && current_->stuck()) {
      co_return Error(Reason::kLimitReached, "the context ", Quoted(id_),
                      " is still running a cell that did not stop; interrupt it again, or delete "
                      "the context");
    }
    if (line_.size() > kMaxWaitingCells && line_.back() == &place) {
      co_return Error(Reason::kLimitReached, kMaxWaitingCells,
                      " cells already wait for the context ", Quoted(id_));
    }
    co_await changed_.Wait();
  }
  CO_RETURN_IF_ERROR(co_await Prepare(use, request));

  std::optional<AuditedAction> action;
  if (const auto known = tags_.find(request.id); known == tags_.end() || !kernel_) {
    if (!kernel_ && !default_of_) co_return NotFound();
    const ContextSpec spec =
        kernel_ ? kernel_->info().spec : ContextSpec{.id = id_, .language = *default_of_};
    Command equivalent = EquivalentCommand(spec, request.source);
    equivalent.id = request.id;
    equivalent.timeout = request.timeout;
    CO_ASSIGN_OR_RETURN(AuditedAction admitted, co_await gate(equivalent));
    absl::Status ready;
    if (!kernel_ && default_of_) ready = co_await Start(use, spec, Environment());
    if (ready.ok() && !kernel_) ready = NotFound();  // It was deleted meanwhile.
    if (!ready.ok()) {
      admitted.Finish(ready, {{"cell_id", request.id}});
      co_return ready;
    }
    action.emplace(std::move(admitted));
  } else if (known->second != request.tag) {
    co_return Reused(request.id, "cell");
  }
  auto cell = std::make_shared<Cell>(std::move(request));
  Begin(Running(std::move(use), kernel_, cell, std::move(action)));
  co_return cell;
}

Task<absl::StatusOr<Interruption>> Context::Interrupt(PassiveUse use,
                                                      std::optional<Language> language,
                                                      std::string cell_id) {
  if (!kernel_ && !default_of_) co_return NotFound();
  CO_RETURN_IF_ERROR(CheckLanguage(language));
  if (const std::shared_ptr<Cell> cell = current_) {
    if (!cell->live() || (!cell_id.empty() && cell_id != cell->request().id)) {
      co_return Interruption();
    }
    const bool stopped = co_await cell->Interrupt();
    co_return Interruption{.was_running = true, .still_running = !stopped};
  }
  // The daemon may have lost sight of a cell, in a restart or when its channel was cut.
  const std::shared_ptr<Kernel> kernel = kernel_;
  if (!kernel || kernel->greeted() || kernel->info().ending) co_return Interruption();
  IfFinished<absl::Status> answer = co_await WithTimeout(kIdleAnswerTime, Greet(use, kernel));
  const bool was_running = !answer;
  if (was_running) {
    CO_RETURN_IF_ERROR(co_await kernel->Interrupt(use->processes()));
    answer = co_await WithTimeout(kStopPatience, Greet(use, kernel));
  }
  if (answer && !kernel->info().ending) CO_RETURN_IF_ERROR(*answer);
  co_return Interruption{.was_running = was_running, .still_running = !answer};
}

absl::Status Context::NotFound() const {
  return Error(Reason::kContextNotFound, "the sandbox has no context ", Quoted(id_));
}

absl::Status Context::CheckLanguage(std::optional<Language> asked) const {
  const std::optional<Language> own = kernel_ ? kernel_->info().spec.language : default_of_;
  if (!asked || !own || asked == own) return absl::OkStatus();
  return Error(Reason::kInvalidArgument, "language is ", NameOf(*asked), ", but the context ",
               Quoted(id_), " runs ", NameOf(*own));
}

void Context::Remember(const std::string& cell_id, const std::string& tag) {
  if (!tags_.try_emplace(cell_id, tag).second) return;
  cell_ids_.push_back(cell_id);
  if (cell_ids_.size() <= kRememberedCells) return;
  tags_.erase(cell_ids_.front());
  cell_ids_.pop_front();
}

// Leaves a kernel that is idle and whose cells are known, or none.
Task<absl::Status> Context::Prepare(const PassiveUse& use, const CellRequest& request) {
  CO_RETURN_IF_ERROR(CheckLanguage(request.language));
  if (const std::shared_ptr<Kernel> kernel = kernel_) {
    absl::Status status = co_await kernel->Refresh(use->processes());
    if (status.ok() && !kernel->info().ending) status = co_await Greet(use, kernel);
    while (busy_) co_await changed_.Wait();  // A greeting may be yet to note its cells.
    if (!kernel->info().ending) co_return status;
    // Nobody loses variables without being told.
    if (!default_of_ || !std::exchange(end_reported_, true) || tags_.contains(request.id)) {
      co_return kernel->EndedError();
    }
    kernel_.reset();
  }
  if (!default_of_ || !tags_.contains(request.id)) co_return absl::OkStatus();
  co_return Error(Reason::kContextEnded, "a cell with this request id has run in the context ",
                  Quoted(id_), ", which has ended since");
}

Task<absl::Status> Context::Start(const PassiveUse& use, const ContextSpec& spec,
                                  Environment environment) {
  while (busy_) co_await changed_.Wait();
  const std::string_view adapter = use->sandbox().InterpreterAdapter(NameOf(spec.language));
  Begin(Starting(use, spec, KernelCommand(spec, std::move(environment), adapter)));
  while (busy_) co_await changed_.Wait();
  co_return last_work_;
}

Task<absl::Status> Context::Greet(const PassiveUse& use, std::shared_ptr<Kernel> kernel) {
  if (!kernel->greeted() && !busy_) Begin(Greeting(use, kernel));
  while (!kernel->greeted() && busy_) co_await changed_.Wait();
  co_return kernel->greeted() ? absl::OkStatus() : last_work_;
}

void Context::Begin(Task<absl::Status> work) {
  busy_ = true;
  work_.Spawn(Carry(std::move(work)));
}

Task<> Context::Carry(Task<absl::Status> work) {
  last_work_ = co_await work;
  busy_ = false;
  changed_.NotifyAll();
}

Task<absl::Status> Context::Starting(PassiveUse use, ContextSpec spec, Command command) {
  auto kernel = std::make_shared<Kernel>(std::move(spec), command.id);
  Task<absl::Status> start = kernel->Start(use->processes(), std::move(command), PatienceOf(use));
  absl::Status status = co_await use->UnlessEnded(std::move(start));
  if (!status.ok()) {
    (co_await use->UnlessEnded(kernel->Discard(use->processes()))).IgnoreError();
    co_return status;
  }
  kernel_ = std::move(kernel);
  end_reported_ = false;
  if (!default_of_) {
    tags_.clear();
    cell_ids_.clear();
  }
  co_return status;
}

Task<absl::Status> Context::Greeting(PassiveUse use, std::shared_ptr<Kernel> kernel) {
  CO_ASSIGN_OR_RETURN(const Kernel::History history,
                      co_await use->UnlessEnded(kernel->Greet(use->processes())));
  for (const auto& [cell_id, tag] : history) Remember(cell_id, tag);
  co_return absl::OkStatus();
}

Task<absl::Status> Context::Running(PassiveUse use, std::shared_ptr<Kernel> kernel,
                                    std::shared_ptr<Cell> cell,
                                    std::optional<AuditedAction> action) {
  current_ = cell;
  const std::function<void()> on_stuck = [this] { changed_.NotifyAll(); };
  Processes& processes = use->processes();
  Task<absl::Status> work = action ? cell->Run(processes, *kernel, PatienceOf(use), on_stuck)
                                   : cell->Replay(processes, *kernel);
  absl::Status status = co_await use->UnlessEnded(std::move(work));
  const bool ended = ReasonOf(status) == Reason::kContextEnded;
  if (ended) end_reported_ = true;
  // Otherwise the next greeting says whether it arrived.
  if (status.ok() || ended) Remember(cell->request().id, cell->request().tag);
  cell->Finish(status);
  if (action) RecordEnd(*cell, status, *action);
  current_.reset();
  co_return status;
}

}  // namespace sandboxd
