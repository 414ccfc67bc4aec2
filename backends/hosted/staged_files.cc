#include "backends/hosted/staged_files.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "backends/guest/client/guest_files.h"
#include "backends/guest/client/remote_call.h"
#include "backends/system/random.h"
#include "base/async/task_group.h"

namespace sandboxd::hosted {
namespace {

// Each holds a part in the daemon's memory. More go through the channel.
constexpr int kMaxStagingCalls = 4;

// A call on the guest with items both ways.
class StagingCall {
 public:
  StagingCall(Site& site, GuestLink& link) : site_(site), link_(link) {}

  const std::string& path() const { return path_; }

  template <typename Call>
  Task<absl::Status> Open(const Call& call) {
    CO_ASSIGN_OR_RETURN(multiplexer_, co_await link_.Connect());
    stream_ = multiplexer_->NewStream();
    Frame open = {FrameKind::kOpen, Encode(call), "", Call::kNumber};
    co_await stream_->Send(std::move(open));
    co_return absl::OkStatus();
  }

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

  // Passes on the part that `offer` announces, or has the guest send it as bodies.
  Task<absl::Status> TakePart(const Frame& offer, const Sink<FileItem>& reader) {
    CO_ASSIGN_OR_RETURN(const uint64_t size, DecodeFromGuest<uint64_t>(link_, offer));
    if (size > kMostStagedBytes) co_return link_.Distrust();
    const absl::StatusOr<std::string> part = co_await site_.machine->Download(path_);
    const bool taken = part.ok() && part->size() == size;
    co_await Send(FrameKind::kItem, Encode(taken), std::string());
    for (size_t at = 0; taken && at < size; at += kFileChunkBytes) {
      FileItem piece = part->substr(at, kFileChunkBytes);
      CO_RETURN_IF_ERROR(co_await reader(std::move(piece)));
    }
    co_return absl::OkStatus();
  }

  // Returns once it has all been sent, or the guest has ended the call. The start of a file goes
  // at once, so that a small one waits for nothing.
  Task<absl::Status> SendContents(const Source<std::string>& contents) {
    uint64_t received = 0;
    std::string part;
    while (true) {
      auto next = co_await Until(stream_->AwaitEnd(), contents());
      if (!next) co_return absl::OkStatus();
      CO_ASSIGN_OR_RETURN(const std::optional<std::string> piece, *std::move(next));
      if (!piece || part.size() + piece->size() > kMostStagedBytes) {
        CO_RETURN_IF_ERROR(co_await SendPart(std::exchange(part, {})));
      }
      if (!piece) break;
      part += *piece;
      received += piece->size();
      if (received <= kLeastStagedBytes)
        CO_RETURN_IF_ERROR(co_await SendPart(std::exchange(part, {})));
    }
    co_await Send(FrameKind::kEnd, std::string(), std::string());
    co_return absl::OkStatus();
  }

 private:
  Task<bool> Send(FrameKind kind, std::string head, std::string body) {
    return stream_->Send({kind, std::move(head), std::move(body)});
  }

  Task<absl::Status> SendPart(std::string part) {
    if (part.size() > kLeastStagedBytes && !upload_has_failed_) {
      upload_has_failed_ = !(co_await site_.machine->Upload(path_, part)).ok();
      if (!upload_has_failed_) {
        co_await Send(FrameKind::kItem, Encode(uint64_t{part.size()}), std::string());
        CO_ASSIGN_OR_RETURN(const Frame answer, co_await Receive());
        co_return answer.kind == FrameKind::kItem ? absl::OkStatus() : link_.Distrust();
      }
    }
    for (size_t at = 0; at < part.size(); at += kFileChunkBytes) {
      co_await Send(FrameKind::kItem, std::string(), part.substr(at, kFileChunkBytes));
    }
    co_return absl::OkStatus();
  }

  Site& site_;
  GuestLink& link_;
  const std::string path_ = absl::StrCat(kGuestFolder, "/part-", RandomHex(16));
  std::shared_ptr<Multiplexer> multiplexer_;
  std::unique_ptr<CallStream> stream_;
  bool upload_has_failed_ = false;
};

class StagedFiles : public GuestFiles {
 public:
  StagedFiles(Site& site, GuestLink& link) : GuestFiles(link), site_(site), link_(link) {}

  Task<absl::Status> Read(FileRef file, ByteRange range, Sink<FileItem> reader) override {
    if (!may_stage()) return GuestFiles::Read(std::move(file), range, std::move(reader));
    return ReadStaged({std::move(file), range}, std::move(reader));
  }

  Task<absl::StatusOr<FileInfo>> Write(FileRef file, std::optional<uint32_t> mode,
                                       Source<std::string> contents) override {
    if (!may_stage()) return GuestFiles::Write(std::move(file), mode, std::move(contents));
    return WriteStaged({std::move(file), mode}, std::move(contents));
  }

 private:
  bool may_stage() const { return site_.config.traits.bulk_transfer && calls_ < kMaxStagingCalls; }

  Task<absl::Status> ReadStaged(ReadFileCall request, Sink<FileItem> reader) {
    ++calls_;
    const absl::Cleanup count_out = [this] { --calls_; };
    StagingCall call(site_, link_);
    request.staging = call.path();
    CO_RETURN_IF_ERROR(co_await call.Open(request));
    for (bool described = false;; described = true) {
      CO_ASSIGN_OR_RETURN(Frame frame, co_await call.Receive());
      if (frame.kind == FrameKind::kReply)
        co_return described ? absl::OkStatus() : link_.Distrust();
      if (frame.body.size() > kFileChunkBytes) co_return link_.Distrust();
      if (described && !frame.head.empty()) {
        CO_RETURN_IF_ERROR(co_await call.TakePart(frame, reader));
        continue;
      }
      FileItem item = std::move(frame.body);
      if (!described) {
        CO_ASSIGN_OR_RETURN(item, DecodeFromGuest<FileInfo>(link_, frame));
      }
      CO_RETURN_IF_ERROR(co_await reader(std::move(item)));
    }
  }

  Task<absl::StatusOr<FileInfo>> WriteStaged(WriteFileCall request, Source<std::string> contents) {
    ++calls_;
    const absl::Cleanup count_out = [this] { --calls_; };
    StagingCall call(site_, link_);
    request.staging = call.path();
    CO_RETURN_IF_ERROR(co_await call.Open(request));
    CO_RETURN_IF_ERROR(co_await call.SendContents(contents));
    CO_ASSIGN_OR_RETURN(const Frame reply, co_await call.Receive());
    if (reply.kind != FrameKind::kReply) co_return link_.Distrust();
    co_return DecodeFromGuest<FileInfo>(link_, reply);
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
