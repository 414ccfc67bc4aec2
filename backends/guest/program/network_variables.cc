#include "backends/guest/program/network_variables.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "backends/guest/program/paths.h"
#include "backends/system/files.h"
#include "base/system_roots.h"

namespace sandboxd {
namespace {

// Each of these takes the place of a program's own roots.
constexpr std::array kBundleVariables = {
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "npm_config_cafile",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

std::string ReadSystemRoots() {
  for (const char* path : kSystemBundles) {
    const Result<UniqueFd> file = OpenForReading(AT_FDCWD, path);
    if (!file.ok()) continue;
    if (Result<std::string> roots = ReadAll(file->get(), path); roots.ok()) return *roots;
  }
  return "";
}

// A program that reads the file meanwhile gets the old or the new.
Result<> Replace(int directory, const std::string& name, std::string_view contents) {
  const std::string draft = TemporaryName();
  Result<> replaced = WriteSmallFile(directory, draft, contents);
  if (replaced.ok()) {
    replaced = Checked(renameat(directory, draft.c_str(), directory, name.c_str()), "write", name);
  }
  if (!replaced.ok()) unlinkat(directory, draft.c_str(), 0);
  return replaced;
}

}  // namespace

Environment ProxyVariables(const std::string& own_name,
                           const std::vector<std::string>& direct_hosts) {
  const std::string proxy = "http://127.0.0.1:" + std::to_string(kProxyPort);
  // Not "[::1]", on which Python's httpx fails to start. Not all programs read the range.
  std::string own = "localhost,.localhost,127.0.0.1,::1,0.0.0.0,127.0.1.1,127.0.0.0/16," + own_name;
  for (const std::string& host : direct_hosts) own += ',' + host;
  return {{"HTTP_PROXY", proxy},  {"http_proxy", proxy}, {"HTTPS_PROXY", proxy},
          {"https_proxy", proxy}, {"NO_PROXY", own},     {"no_proxy", own}};
}

Result<Environment> InstallTrust(int directory, const std::string& path,
                                 std::string_view extra_roots) {
  const std::string bundle = path + "/bundle.pem";
  RETURN_IF_ERROR(
      Replace(directory, "bundle.pem", ReadSystemRoots() + '\n' + std::string(extra_roots)));
  RETURN_IF_ERROR(Replace(directory, "extra.pem", extra_roots));
  RETURN_IF_ERROR(Replace(directory, "wgetrc", "ca_certificate = " + bundle + '\n'));
  Environment variables = {
      // Node has roots of its own, and would parse the whole bundle at each start.
      {"NODE_EXTRA_CA_CERTS", path + "/extra.pem"},
      // With GnuTLS, wget reads no variable that names certificates.
      {"SYSTEM_WGETRC", path + "/wgetrc"},
  };
  for (const char* name : kBundleVariables) variables[name] = bundle;
  return variables;
}

}  // namespace sandboxd
