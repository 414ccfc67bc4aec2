#include "backends/docker/options.h"

#include <filesystem>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/credential_file.h"
#include "base/status_macros.h"
#include "base/text_file.h"

namespace sandboxd::docker {
namespace {

// The file that `key` names, which must hold `mark`. Empty if it names none.
absl::StatusOr<std::string> ReadPem(Settings& settings, std::string_view key,
                                    std::string_view mark) {
  ASSIGN_OR_RETURN(const auto path, settings.GetPath(key, "", std::filesystem::path()));
  if (path.empty()) return "";
  if (const absl::Status hidden = CheckOutOfSandboxesSight(path);
      key == "key_file" && !hidden.ok()) {
    return settings.Invalid(key, hidden.message());
  }
  absl::StatusOr<std::string> text = ReadPemFile(path, "the file", mark);
  if (!text.ok()) return settings.Invalid(key, text.status().message());
  if (!absl::StrContains(*text, "ENCRYPTED")) return text;
  return settings.Invalid(key, "has a passphrase; write the key without one with `openssl pkey`");
}

absl::StatusOr<http::Endpoint> ReadEndpoint(Settings& settings) {
  http::Endpoint endpoint;
  ASSIGN_OR_RETURN(const auto address,
                   settings.GetString("address", "unix:///var/run/docker.sock"));
  if (absl::StartsWithIgnoreCase(address, "unix:///")) {
    endpoint.unix_socket = address.substr(std::string_view("unix://").size());
  } else if (absl::StartsWithIgnoreCase(address, "tcp://")) {
    endpoint.url = "https" + address.substr(std::string_view("tcp").size());
  } else {
    return settings.Invalid("address", "must be unix:///PATH, or tcp://HOST:PORT for TLS");
  }
  ASSIGN_OR_RETURN(endpoint.roots, ReadPem(settings, "ca_file", "CERTIFICATE"));
  ASSIGN_OR_RETURN(endpoint.client_certificate,
                   ReadPem(settings, "certificate_file", "CERTIFICATE"));
  ASSIGN_OR_RETURN(const std::string key, ReadPem(settings, "key_file", "PRIVATE KEY"));
  endpoint.client_key = Secret(key);
  return endpoint;
}

}  // namespace

absl::StatusOr<Options> Options::Read(Settings& settings) {
  Options options;
  ASSIGN_OR_RETURN(options.endpoint, ReadEndpoint(settings));
  ASSIGN_OR_RETURN(const std::string image, settings.GetString("image", "python:3.13-slim"));
  const absl::StatusOr<ImageReference> reference = ImageReference::Parse(image);
  if (!reference.ok()) return settings.Invalid("image", reference.status().message());
  options.image = *reference;
  ASSIGN_OR_RETURN(options.engine_images, settings.GetBool("engine_images", false));
  ASSIGN_OR_RETURN(options.runtime, settings.GetString("runtime", ""));
  ASSIGN_OR_RETURN(options.gpus, settings.GetInteger("gpus", 0, 0, 1024));
  return options;
}

}  // namespace sandboxd::docker
