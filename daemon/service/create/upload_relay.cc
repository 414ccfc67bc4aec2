#include "daemon/service/create/upload_relay.h"

#include <functional>

#include "base/status_macros.h"
#include "daemon/service/messages.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

// Gives the reader's thread back at the end, since a tree may then wait long for an approver.
Task<absl::StatusOr<std::optional<TreeItem>>> NextOfTree(
    std::shared_ptr<std::optional<TarReader>> archive) {
  if (!*archive) co_return std::nullopt;
  absl::StatusOr<std::optional<TreeItem>> item = co_await (*archive)->Next();
  if (item.ok() && !*item) *archive = std::nullopt;
  co_return item;
}

}  // namespace

Task<> UploadRelay::Receive(UploadMessage first, Source<UploadMessage> rest) {
  failure_ = co_await PassAll(std::move(first), std::move(rest));
  complete_ = failure_.ok();
  changed_.NotifyAll();
}

void UploadRelay::DropTheRest() {
  dropping_ = true;
  changed_.NotifyAll();
}

void UploadRelay::Cut() {
  if (!complete_) failure_.Update(absl::CancelledError("the manifest's upload was cut"));
  changed_.NotifyAll();
}

Source<std::string> UploadRelay::OpenFile() {
  return std::bind_front(&UploadRelay::Take, this, std::make_shared<bool>(false));
}

Source<TreeItem> UploadRelay::OpenTree() {
  return std::bind_front(
      NextOfTree, std::make_shared<std::optional<TarReader>>(std::in_place, OpenFile(), *threads_));
}

Task<absl::Status> UploadRelay::UntilBroken() {
  while (failure_.ok()) co_await changed_.Wait();
  co_return failure_;
}

Task<absl::Status> UploadRelay::PassAll(UploadMessage first, Source<UploadMessage> rest) {
  const bool has_uploads = unfinished_ > 0;
  std::optional<UploadMessage> message = std::move(first);
  while (message) {
    CO_RETURN_IF_ERROR(Check(*message));
    if (!message->data().empty()) co_await Pass(std::move(*message->mutable_data()));
    if (message->finish() && --unfinished_ > 0) co_await Pass(std::nullopt);
    CO_ASSIGN_OR_RETURN(message, co_await rest());
  }
  if (unfinished_ > 0) {
    co_return InvalidField("finish", "is missing for ", unfinished_,
                           " of the manifest's uploads, so the data may be cut short");
  }
  if (has_uploads) co_await Pass(std::nullopt);
  co_return absl::OkStatus();
}

absl::Status UploadRelay::Check(const UploadMessage& message) const {
  if (message.has_create()) return InvalidField("create", "belongs in the first message only");
  if (unfinished_ == 0 && (message.finish() || !message.data().empty())) {
    return InvalidField("the call", "has more uploads than the manifest has entries for");
  }
  return CheckData("data", message.data());
}

Task<> UploadRelay::Pass(std::optional<std::string> piece) {
  while (has_piece_ && !dropping_) co_await changed_.Wait();
  piece_ = std::move(piece);
  has_piece_ = true;
  changed_.NotifyAll();
}

Task<absl::StatusOr<std::optional<std::string>>> UploadRelay::Take(std::shared_ptr<bool> ended) {
  if (*ended) co_return std::nullopt;
  while (!has_piece_) co_await changed_.Wait();
  has_piece_ = false;
  changed_.NotifyAll();
  *ended = !piece_;
  co_return std::exchange(piece_, std::nullopt);
}

}  // namespace sandboxd
