#include "daemon/service/tar_reader.h"

#include <deque>
#include <system_error>
#include <utility>
#include <variant>

#include "absl/synchronization/mutex.h"
#include "base/async/event_loop.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/service/tar_parser.h"

namespace sandboxd {
namespace {

constexpr size_t kBatchItems = 256;
constexpr size_t kBatchBytes = size_t{1} << 20U;

}  // namespace

// The public members belong to whichever side has the turn.
class TarReader::Turns : public std::enable_shared_from_this<Turns> {
 public:
  // The thread's whole life.
  void Parse() {
    if (!AwaitTurn()) return;
    outcome = ParseTar([this] { return TakeInput(); },
                       [this](TreeItem item) { return Emit(std::move(item)); });
    WakeLoop();
  }

  // Gives the thread a turn, and waits for its end.
  Task<> RunThread() {
    loop_has_turn_ = false;
    {
      const absl::MutexLock lock(mutex_);
      thread_has_turn_ = true;
    }
    while (!loop_has_turn_) co_await turn_over_.Wait();
  }

  // Has the thread end, at the latest after the batch that it is parsing.
  void Abandon() {
    const absl::MutexLock lock(mutex_);
    thread_has_turn_ = abandoned_ = true;
  }

  bool wants_input = true;
  std::optional<std::string> input;
  std::deque<TreeItem> items;
  std::optional<absl::Status> outcome;

 private:
  bool AwaitTurn() {
    const absl::MutexLock lock(mutex_, absl::Condition(&thread_has_turn_));
    thread_has_turn_ = abandoned_;
    return !abandoned_;
  }

  void WakeLoop() {
    EventLoop::Post([self = shared_from_this()] {
      self->loop_has_turn_ = true;
      self->turn_over_.NotifyAll();
    });
  }

  bool EndTurn() {
    batch_bytes_ = 0;
    WakeLoop();
    return AwaitTurn();
  }

  std::optional<std::string> TakeInput() {
    if (!input) {
      wants_input = true;
      if (!EndTurn()) return std::nullopt;
    }
    return std::exchange(input, std::nullopt);
  }

  bool Emit(TreeItem item) {
    if (const auto* const contents = std::get_if<std::string>(&item))
      batch_bytes_ += contents->size();
    items.push_back(std::move(item));
    return (items.size() < kBatchItems && batch_bytes_ < kBatchBytes) || EndTurn();
  }

  absl::Mutex mutex_;
  bool thread_has_turn_ ABSL_GUARDED_BY(mutex_) = false;
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  size_t batch_bytes_ = 0;     // The thread's.
  bool loop_has_turn_ = true;  // The loop's.
  Condition turn_over_;
};

TarReader::TarReader(Source<std::string> input, TarThreads& threads)
    : input_(std::move(input)), threads_(threads), turns_(std::make_shared<Turns>()) {}

TarReader::~TarReader() {
  if (!thread_.joinable()) return;
  turns_->Abandon();
  thread_.join();
  ++threads_.free;
  threads_.freed.NotifyAll();
}

Task<absl::StatusOr<std::optional<TreeItem>>> TarReader::Next() {
  Turns& turns = *turns_;
  while (turns.items.empty()) {
    if (turns.outcome) {
      CO_RETURN_IF_ERROR(*turns.outcome);
      co_return std::nullopt;
    }
    if (std::exchange(turns.wants_input, false)) {
      CO_ASSIGN_OR_RETURN(turns.input, co_await input_());
    }
    if (!thread_.joinable()) CO_RETURN_IF_ERROR(co_await StartThread());
    co_await turns.RunThread();
  }
  TreeItem item = std::move(turns.items.front());
  turns.items.pop_front();
  co_return item;
}

Task<absl::Status> TarReader::StartThread() {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + threads_.patience;
  while (threads_.free == 0) {
    if (!co_await WithTimeout(deadline - Clock::now(), NextNotification(threads_.freed))) {
      co_return Error(Reason::kLimitReached, "too many archives are being unpacked; retry later");
    }
  }
  try {
    thread_ = std::thread(&Turns::Parse, turns_.get());
  } catch (const std::system_error& error) {
    co_return Error(Reason::kLimitReached, "the daemon cannot start a thread: ", error.what());
  }
  --threads_.free;
  co_return absl::OkStatus();
}

}  // namespace sandboxd
