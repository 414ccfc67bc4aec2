#include "backends/hosted/staged_files.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "backends/guest/client/guest_files.h"
#include "backends/guest/client/remote_call.h"
#include "backends/guest/protocol/staged_part.h"
#include "backends/system/random.h"
#include "base/async/task_group.h"

namespace sandboxd::hosted {
namespace {

// Each holds a part in the daemon's memory. More go through the channel.
constexpr int kMaxStagingCalls = 4;

std::string NewPartPath(const Traits& traits) {
  return absl::StrCat(traits.staging_folder.empty() ? kGuestFolder : traits.staging_folder.c_str(),
                      "/part-", RandomHex(16));
}

// As Exchange, with the items in parts where that pays.
class StagingCall {
 public:
  StagingCall(Site& site, GuestLink& link) : site_(site), link_(link) {}

  const std::string& path() const { return path_; }

  Task<absl::StatusOr<Frame>> Run(Frame open, Sink<Frame> from_guest, Source<Frame> to_guest) {
    CO_ASSIGN_OR_RETURN(multiplexer_, co_await link_.Connect());
    stream_ = multiplexer_->NewStream();
    co_await stream_->Send(std::move(open));
    if (to_guest) CO_RETURN_IF_ERROR(co_await SendAll(to_guest));
    while (true) {
      CO_ASSIGN_OR_RETURN(Frame frame, co_await Receive());
      if (frame.kind == FrameKind::kReply) co_return frame;
      if (!from_guest) co_return link_.Distrust();
      auto passing =
          frame.call == kOfferMark ? TakePart(frame, from_guest) : from_guest(std::move(frame));
      CO_RETURN_IF_ERROR(co_await passing);
    }
  }

 private:
  // An item or the reply.
  Task<absl::StatusOr<Frame>> Receive() {
    std::optional<Frame> frame = co_await stream_->Receive();
    if (!frame) co_return co_await link_.ExplainLoss(multiplexer_);
    if (frame->kind == FrameKind::kItem || frame->kind == FrameKind::kReply) {
      co_return *std::move(frame);
    }
    const std::optional<absl::Status> failure = DecodeFailure(*frame);
    co_return failure ? *failure : link_.Distrust();
  }

  Task<absl::Status> TakePart(const Frame& offer, const Sink<Frame>& reader) {
    CO_ASSIGN_OR_RETURN(const uint64_t size, DecodeFromGuest<uint64_t>(link_, offer));
    if (size > kMostStagedBytes) co_return link_.Distrust();
    const absl::StatusOr<std::string> part = co_await site_.machine->Download(path_);
    const bool taken = part.ok() && part->size() == size;
    Frame answer = {.head = Encode(taken)};
    co_await stream_->Send(std::move(answer));
    if (!taken) co_return absl::OkStatus();
    co_return co_await Unpack(*part, reader);
  }

  Task<absl::Status> Unpack(std::string_view part, const Sink<Frame>& reader) {
    while (!part.empty()) {
      std::optional<Frame> item = UnpackItem([&](std::span<char> wanted) {
        if (wanted.size() > part.size()) return false;
        part.remove_prefix(part.copy(wanted.data(), wanted.size()));
        return true;
      });
      if (!item) co_return link_.Distrust();
      CO_RETURN_IF_ERROR(co_await reader(*std::move(item)));
    }
    co_return absl::OkStatus();
  }

  // Returns once all has been sent, or the guest has ended the call. The first items go at once, so
  // that a small file waits for nothing.
  Task<absl::Status> SendAll(const Source<Frame>& items) {
    uint64_t sent = 0;
    std::string part;
    while (true) {
      auto next = co_await Until(stream_->AwaitEnd(), items());
      if (!next) co_return absl::OkStatus();
      CO_ASSIGN_OR_RETURN(std::optional<Frame> item, *std::move(next));
      if (!item || part.size() + PackedBytes(*item) > kMostStagedBytes) {
        CO_RETURN_IF_ERROR(co_await SendPart(std::exchange(part, {})));
      }
      if (!item) break;
      if (sent >= kLeastStagedBytes && !upload_has_failed_) {
        PackItem(*item, part);
      } else {
        sent += PackedBytes(*item);
        if (!co_await stream_->Send(*std::move(item))) co_return absl::OkStatus();
      }
    }
    Frame end = {.kind = FrameKind::kEnd};
    co_await stream_->Send(std::move(end));
    co_return absl::OkStatus();
  }

  Task<absl::Status> SendPart(std::string part) {
    if (part.size() >= kLeastStagedBytes) {
      upload_has_failed_ = !(co_await site_.machine->Upload(path_, part)).ok();
      if (!upload_has_failed_) {
        co_await stream_->Send(PartOffer(part.size()));
        CO_ASSIGN_OR_RETURN(const Frame answer, co_await Receive());
        co_return answer.kind == FrameKind::kItem ? absl::OkStatus() : link_.Distrust();
      }
    }
    const Sink<Frame> send = [this](Frame item) -> Task<absl::Status> {
      co_await stream_->Send(std::move(item));
      co_return absl::OkStatus();
    };
    co_return co_await Unpack(part, send);
  }

  Site& site_;
  GuestLink& link_;
  const std::string path_ = NewPartPath(site_.config.traits);
  std::shared_ptr<Multiplexer> multiplexer_;
  std::unique_ptr<CallStream> stream_;
  bool upload_has_failed_ = false;
};

class StagedFiles : public GuestFiles {
 public:
  StagedFiles(Site& site, GuestLink& link) : GuestFiles(link), site_(site), link_(link) {}

 private:
  Task<absl::StatusOr<Frame>> ExchangeBulk(BulkOpener open, Sink<Frame> from_guest,
                                           Source<Frame> to_guest) override {
    if (!site_.config.traits.bulk_transfer || calls_ >= kMaxStagingCalls) {
      co_return co_await Exchange(link_, open(""), std::move(from_guest), std::move(to_guest));
    }
    ++calls_;
    const absl::Cleanup count_out = [this] { --calls_; };
    StagingCall call(site_, link_);
    co_return co_await call.Run(open(call.path()), std::move(from_guest), std::move(to_guest));
  }

  Site& site_;
  GuestLink& link_;
  int calls_ = 0;
};

}  // namespace

std::unique_ptr<FileSystem> MakeStagedFiles(Site& site, GuestLink& link) {
  return std::make_unique<StagedFiles>(site, link);
}

}  // namespace sandboxd::hosted
