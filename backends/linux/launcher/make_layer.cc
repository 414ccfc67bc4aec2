#include "backends/linux/launcher/make_layer.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/linux/launcher/layer_copier.h"
#include "backends/linux/launcher/layer_writer.h"
#include "backends/linux/launcher/user_namespace.h"
#include "backends/system/files.h"
#include "backends/system/linux_calls.h"
#include "backends/system/tree_walker.h"

namespace sandboxd {
namespace {

Result<> Receive(std::span<char> missing) {
  while (!missing.empty()) {
    const ssize_t count = read(kLauncherEntriesFd, missing.data(), missing.size());
    if (count <= 0) return Failure{.message = "the layer's entries ended early"};
    missing = missing.subspan(count);
  }
  return Ok();
}

Result<> ReceiveContents(uint64_t size, int file, std::vector<char>& buffer, LayerWriter& writer) {
  while (size > 0) {
    const size_t step = std::min<uint64_t>(size, buffer.size());
    RETURN_IF_ERROR(Receive({buffer.data(), step}));
    RETURN_IF_ERROR(writer.Spend(step));
    RETURN_IF_ERROR(WriteAll(file, {buffer.data(), step}, "a file of the layer"));
    size -= step;
  }
  return Ok();
}

// Empty for the four zero bytes at the end.
template <typename T>
Result<std::optional<T>> ReceiveValue() {
  constexpr uint32_t kMaxValueBytes = uint32_t{256} << 20U;
  const auto malformed = [] { return Failure{.message = "an entry of the layer is malformed"}; };
  std::string encoded(sizeof(uint32_t), '\0');
  RETURN_IF_ERROR(Receive(encoded));
  const uint32_t length = Decode<uint32_t>(encoded).value_or(0);
  if (length == 0) return std::nullopt;
  if (length > kMaxValueBytes) return malformed();
  encoded.resize(sizeof(uint32_t) + length);
  RETURN_IF_ERROR(Receive(std::span(encoded).subspan(sizeof(uint32_t))));
  std::optional<T> value = Decode<T>(encoded);
  if (!value) return malformed();
  return value;
}

Result<> ReceiveExtents(uint64_t size, int file, std::vector<char>& buffer, LayerWriter& writer) {
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<FileExtent> extent, ReceiveValue<FileExtent>());
    if (!extent || extent->length == 0) break;
    RETURN_IF_ERROR(
        Checked(lseek(file, static_cast<off_t>(extent->offset), SEEK_SET), "seek in a file"));
    RETURN_IF_ERROR(ReceiveContents(extent->length, file, buffer, writer));
  }
  return Checked(ftruncate(file, static_cast<off_t>(size)), "size a file");
}

Result<> ReceiveEntries(bool exact, LayerWriter& writer) {
  std::vector<char> buffer(size_t{256} << 10U);
  const auto receive_file = exact ? ReceiveExtents : ReceiveContents;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<LayerEntry> entry, ReceiveValue<LayerEntry>());
    if (!entry) return Ok();
    const auto fill = [&, size = entry->size](int file) {
      return receive_file(size, file, buffer, writer);
    };
    RETURN_IF_ERROR(writer.Add(*entry, fill));
  }
}

// A limited disk is mounted nowhere but in its sandbox, whose guest holds it open.
Result<UniqueFd> OpenSourceDirectory(pid_t guest) {
  if (guest == 0) return OpenAt(AT_FDCWD, ".", O_PATH | O_DIRECTORY);
  const UniqueFd process(OpenPidFd(guest));
  UniqueFd disk(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), kGuestDiskFd, 0)));
  if (!disk.valid()) return SystemFailure("take the sandbox's disk from its guest");
  return disk;
}

Result<> BuildLayer(IdMode mode, const LayerPlan& plan, LayerReport& report) {
  // This comes first: from a new user namespace, the guest is out of reach.
  ASSIGN_OR_RETURN(const UniqueFd directory, OpenSourceDirectory(plan.disk_holder));
  RETURN_IF_ERROR(TakeChargeOfFiles(mode));
  // The next daemon removes the layer, and must not race with this.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ASSIGN_OR_RETURN(LayerWriter writer, LayerWriter::Begin(mode, plan));
  if (plan.sources.empty()) RETURN_IF_ERROR(ReceiveEntries(plan.exact, writer));
  for (const LayerSource& source : plan.sources) {
    RETURN_IF_ERROR(CopyIntoLayer(directory.get(), source, writer, report));
  }
  RETURN_IF_ERROR(writer.Finish());
  ASSIGN_OR_RETURN(report.bytes, MeasureTree(AT_FDCWD, plan.folder));
  return Ok();
}

}  // namespace

LayerReport MakeLayer(IdMode mode, const LayerPlan& plan) {
  LayerReport report;
  if (const Result<> built = BuildLayer(mode, plan, report); !built.ok()) {
    report.failure = built.status();
  }
  return report;
}

LayerReport ExportTree(IdMode mode, const LayerSource& tree) {
  LayerReport report;
  const auto write = [&]() -> Result<> {
    RETURN_IF_ERROR(TakeChargeOfFiles(mode));
    return CopyIntoStream(tree, kLauncherEntriesFd, report);
  };
  if (const Result<> written = write(); !written.ok()) report.failure = written.status();
  return report;
}

}  // namespace sandboxd
