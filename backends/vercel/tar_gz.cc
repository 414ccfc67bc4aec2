#include "backends/vercel/tar_gz.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <memory>

#include "daemon/core/error.h"

namespace sandboxd::vercel {
namespace {

la_ssize_t Append(archive* /*writer*/, void* text, const void* bytes, size_t size) {
  static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
  return static_cast<la_ssize_t>(size);
}

}  // namespace

absl::StatusOr<std::string> TarGzOf(const std::string& name, std::string_view bytes) {
  std::string packed;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  const auto size = static_cast<la_ssize_t>(bytes.size());
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), S_IFREG | 0600);
  archive_entry_set_size(entry.get(), size);
  const bool written =
      archive_write_set_format_pax_restricted(writer.get()) == ARCHIVE_OK &&
      archive_write_add_filter_gzip(writer.get()) == ARCHIVE_OK &&
      archive_write_set_filter_option(writer.get(), "gzip", "compression-level", "0") ==
          ARCHIVE_OK &&
      archive_write_set_bytes_per_block(writer.get(), 0) == ARCHIVE_OK &&
      archive_write_open(writer.get(), &packed, nullptr, &Append, nullptr) == ARCHIVE_OK &&
      archive_write_header(writer.get(), entry.get()) == ARCHIVE_OK &&
      archive_write_data(writer.get(), bytes.data(), bytes.size()) == size &&
      archive_write_close(writer.get()) == ARCHIVE_OK;
  if (!written) return Error(Reason::kInternal, "cannot write a tar archive");
  return packed;
}

}  // namespace sandboxd::vercel
