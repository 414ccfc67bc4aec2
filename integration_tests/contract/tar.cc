#include "integration_tests/contract/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "gtest/gtest.h"

namespace sandboxd::test {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

la_ssize_t Append(archive* /*writer*/, void* tar, const void* data, size_t size) {
  static_cast<std::string*>(tar)->append(static_cast<const char*>(data), size);
  return static_cast<la_ssize_t>(size);
}

std::string OrEmpty(const char* text) { return text == nullptr ? "" : text; }

}  // namespace

std::string MakeTar(const std::vector<TarEntry>& entries) {
  std::string tar;
  const Archive writer(archive_write_new(), archive_write_free);
  archive_write_set_format_gnutar(writer.get());
  archive_write_open(writer.get(), &tar, nullptr, Append, nullptr);
  for (const TarEntry& entry : entries) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                          archive_entry_free);
    archive_entry_set_pathname(header.get(), entry.path.c_str());
    archive_entry_set_mode(header.get(), entry.type | entry.mode);
    archive_entry_set_size(header.get(), static_cast<la_int64_t>(entry.contents.size()));
    archive_entry_set_mtime(header.get(), entry.mtime, 0);
    archive_entry_set_uid(header.get(), entry.uid);
    if (!entry.symlink.empty()) archive_entry_set_symlink(header.get(), entry.symlink.c_str());
    if (!entry.hardlink.empty()) archive_entry_set_hardlink(header.get(), entry.hardlink.c_str());
    EXPECT_EQ(archive_write_header(writer.get(), header.get()), ARCHIVE_OK) << entry.path;
    archive_write_data(writer.get(), entry.contents.data(), entry.contents.size());
  }
  archive_write_close(writer.get());
  return tar;
}

std::map<std::string, TarEntry> ParseTar(std::string_view tar) {
  std::map<std::string, TarEntry> entries;
  const Archive reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  archive_read_open_memory(reader.get(), tar.data(), tar.size());
  archive_entry* header = nullptr;
  int result = ARCHIVE_OK;
  // A name that is not ASCII draws a warning in the C locale, and is passed on unchanged.
  while ((result = archive_read_next_header(reader.get(), &header)) == ARCHIVE_OK ||
         result == ARCHIVE_WARN) {
    TarEntry entry{
        .path = OrEmpty(archive_entry_pathname(header)),
        .type = archive_entry_filetype(header),
        .mode = archive_entry_perm(header),
        .contents = std::string(archive_entry_size(header), '\0'),
        .symlink = OrEmpty(archive_entry_symlink(header)),
        .hardlink = OrEmpty(archive_entry_hardlink(header)),
        .mtime = archive_entry_mtime(header),
        .uid = archive_entry_uid(header),
    };
    EXPECT_EQ(archive_read_data(reader.get(), entry.contents.data(), entry.contents.size()),
              entry.contents.size());
    if (entry.path.ends_with('/')) entry.path.pop_back();
    EXPECT_TRUE(entries.emplace(entry.path, entry).second) << entry.path << " comes twice";
  }
  EXPECT_EQ(result, ARCHIVE_EOF) << OrEmpty(archive_error_string(reader.get()));
  return entries;
}

}  // namespace sandboxd::test
