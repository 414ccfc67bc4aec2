#include "backends/linux/tree_archiver.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/images/blob.h"
#include "backends/linux/layer_stack.h"
#include "backends/system/files.h"
#include "backends/system/status.h"
#include "base/units.h"

namespace sandboxd {
namespace {

constexpr std::string_view kTreeFormat = "sandboxd-tree 1 ";

}  // namespace

absl::StatusOr<std::vector<std::string>> TreeArchiver::PartsOf(std::string_view handle) {
  ASSIGN_OR_RETURN(const LayerStack stack, LayerStack::FromHandle(handle, store_));
  std::vector<std::string> trees;
  trees.reserve(stack.layers.size());
  for (const LayerStack::Layer& layer : stack.layers) trees.push_back(*layer.tree);
  return trees;
}

absl::StatusOr<ExportedPart> TreeArchiver::Export(const std::string& part,
                                                  const std::atomic<bool>& cancelled) {
  ASSIGN_OR_RETURN(Spool spool, Spool::Make({store_.directory(), min_free_bytes_, UINT64_MAX}));
  ASSIGN_OR_RETURN(SocketPair stream, BackendStatusOr(MakeSocketPair()));
  const LayerSource tree = {.folder = store_.directory(), .names = {part}, .first_id = ids_.first};
  ASSIGN_OR_RETURN(HelperProcess launcher,
                   BackendStatusOr(launcher_.StartExport(tree, stream.theirs.get())));
  stream.theirs.Reset();
  std::string buffer = FirstLine();
  auto count = std::ssize(buffer);
  buffer.resize(size_t{256} << 10U);
  while (count != 0) {
    if (cancelled) return absl::CancelledError("the backup was cancelled");
    const absl::Status appended = spool.Append({buffer.data(), static_cast<size_t>(count)});
    if (ReasonOf(appended) == Reason::kNoSpace) {
      return Error(Reason::kNoSpace,
                   "the state folder's disk needs room for a copy of the largest layer or volume, "
                   "besides the ",
                   FormatSize(min_free_bytes_), " that must stay free");
    }
    RETURN_IF_ERROR(appended);
    count = TEMP_FAILURE_RETRY(read(stream.ours.get(), buffer.data(), buffer.size()));
    RETURN_IF_ERROR(BackendStatus(Checked(count, "read from the launcher")));
  }
  ASSIGN_OR_RETURN(LayerReport report, BackendStatusOr(LauncherClient::AwaitLayer(launcher)));
  return ExportedPart{spool.blob().file, spool.blob().size, std::move(report.skipped)};
}

absl::Status TreeArchiver::Import(const std::string& part, Bytes exported) {
  ASSIGN_OR_RETURN(const std::string first, CheckFirstLine(exported));
  const LayerPlan plan = {.folder = store_.directory() / *store_.Hold(part),
                          .ids = ids_,
                          .min_free_bytes = min_free_bytes_,
                          .exact = true};
  ASSIGN_OR_RETURN(SocketPair stream, BackendStatusOr(MakeSocketPair()));
  ASSIGN_OR_RETURN(HelperProcess launcher,
                   BackendStatusOr(launcher_.StartLayer(plan, stream.theirs.get())));
  stream.theirs.Reset();
  // If the launcher stops reading, its report says why.
  const auto send = [&](std::string_view bytes) {
    return WriteAll(stream.ours.get(), bytes, "the launcher").ok();
  };
  for (bool more = send(first); more;) {
    ASSIGN_OR_RETURN(const std::string_view bytes, exported());
    if (bytes.empty()) send(Encode(uint32_t{0}));
    more = !bytes.empty() && send(bytes);
  }
  shutdown(stream.ours.get(), SHUT_WR);
  return BackendStatusOr(LauncherClient::AwaitLayer(launcher)).status();
}

std::string TreeArchiver::FirstLine() const {
  return absl::StrCat(kTreeFormat, launcher_.mode() == IdMode::kSingle ? "single\n" : "ranged\n");
}

absl::StatusOr<std::string> TreeArchiver::CheckFirstLine(Bytes exported) const {
  const std::string expected = FirstLine();
  std::string start;
  while (start.size() < expected.size()) {
    ASSIGN_OR_RETURN(const std::string_view bytes, exported());
    if (bytes.empty()) break;
    start += bytes;
  }
  if (start.starts_with(expected)) return start.substr(expected.size());
  if (!start.starts_with(kTreeFormat)) {
    return absl::FailedPreconditionError("it is damaged, or from a newer sandboxd");
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "its owners would be wrong, since its sandboxes had ",
      launcher_.mode() == IdMode::kSingle ? "a range of ids, and here they have only one"
                                          : "only one id, and here they have a range",
      "; `sandboxctl doctor` says why"));
}

}  // namespace sandboxd
