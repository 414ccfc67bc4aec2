#include "backends/hosted/pipe_channel.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "base/async/task_group.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::hosted {
namespace {

class PipeChannel : public Channel {
 public:
  PipeChannel(std::shared_ptr<Site> site, std::unique_ptr<Pipe> pipe, std::string unread)
      : site_(std::move(site)), pipe_(std::move(pipe)), arrived_(std::move(unread)) {}

  Task<size_t> Read(std::span<char> buffer) override {
    while (taken_ == arrived_.size()) {
      if (is_closed()) co_return 0;
      auto next = co_await Until(AwaitClose(), pipe_->Read());
      if (!next || !next->ok() || !next->value()) {
        Close(next ? next->status() : absl::OkStatus());
        co_return 0;
      }
      arrived_ = std::move(*next->value());
      taken_ = 0;
      if (arrived_.empty()) co_await Yield();
    }
    const size_t count = arrived_.copy(buffer.data(), buffer.size(), taken_);
    taken_ += count;
    co_return count;
  }

  Task<bool> Write(std::span<const std::string_view> pieces) override {
    const std::string joined = std::exchange(proof_, {}) + absl::StrJoin(pieces, "");
    if (std::exchange(awaits_proof_, false)) {
      proof_ = joined;
      co_return true;
    }
    const size_t most = site_->config.traits.max_write_bytes;
    for (size_t at = 0; at < joined.size() && !is_closed(); at += most) {
      const absl::Status written = co_await pipe_->Write(joined.substr(at, most));
      if (!written.ok()) Close(written);
    }
    co_return !is_closed();
  }

 private:
  bool is_closed() const { return failed_ || site_->freezes != freezes_; }

  Task<> AwaitClose() {
    while (!is_closed()) co_await site_->changed.Wait();
  }

  void Close(const absl::Status& cause) {
    failed_ = true;
    site_->changed.NotifyAll();
    if (cause.ok()) return;
    Log(LogLevel::kInfo, "the channel to a sandbox was cut",
        {{"sandbox", site_->id}, {"error", site_->config.Scrub(cause.message())}});
  }

  const std::shared_ptr<Site> site_;
  const std::unique_ptr<Pipe> pipe_;
  const uint64_t freezes_ = site_->freezes;
  std::string arrived_;
  size_t taken_ = 0;
  bool awaits_proof_ = true;
  std::string proof_;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Channel> MakePipeChannel(std::shared_ptr<Site> site, std::unique_ptr<Pipe> pipe,
                                         std::string unread) {
  return std::make_unique<PipeChannel>(std::move(site), std::move(pipe), std::move(unread));
}

}  // namespace sandboxd::hosted
