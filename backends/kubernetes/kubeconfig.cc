#include "backends/kubernetes/kubeconfig.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "backends/http/origin.h"
#include "backends/json/json.h"
#include "backends/kubernetes/yaml.h"
#include "backends/system/files.h"
#include "backends/system/status.h"
#include "base/credential_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"

namespace sandboxd::kubernetes {
namespace {

template <typename... Parts>
absl::Status BadKubeconfig(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsSwitchedOn(const Json& object, std::string_view key) {
  const std::string value = absl::AsciiStrToLower(TextOfMember(object, key));
  return !value.empty() && value != "false" && value != "no" && value != "off";
}

// Fails for a key that has a value and is not among `known`.
absl::Status CheckSupported(const Json& object, std::string_view whose,
                            std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : object.items()) {
    if (value.empty() || value == Json("") || std::ranges::count(known, key) > 0) continue;
    return BadKubeconfig("its ", whose, " has ", Quoted(key), ", but sandboxd supports only ",
                         absl::StrJoin(known, ", "));
  }
  return absl::OkStatus();
}

// `kind` is "context", "cluster" or "user".
absl::StatusOr<Json> FindEntry(const Json& config, const std::string& kind,
                               const std::string& name) {
  Json found;
  for (const Json& entry : MemberOf(config, kind + "s")) {
    if (TextAt(entry, "/name") != name) continue;
    if (!found.is_null()) return BadKubeconfig("it has the ", kind, " ", Quoted(name), " twice");
    found = MemberOf(entry, kind);
  }
  if (!found.is_object()) return BadKubeconfig("it has no ", kind, " ", Quoted(name));
  return found;
}

// What `key`-data holds, or the file that `key` names. Empty if there is neither.
absl::StatusOr<std::string> ReadPem(const Json& object, const std::string& key,
                                    const std::filesystem::path& folder) {
  const std::string data = TextOfMember(object, key + "-data");
  const std::string file = TextOfMember(object, key);
  if (data.empty() && file.empty()) return "";
  if (!data.empty() && !file.empty())
    return BadKubeconfig("it has both ", key, " and ", key, "-data");
  std::string pem;
  if (data.empty()) {
    if (key == "client-key") RETURN_IF_ERROR(CheckOutOfSandboxesSight(folder / file));
    ASSIGN_OR_RETURN(pem, ReadTextFile(folder / file, key, kMaxPemBytes));
  } else if (!absl::Base64Unescape(data, &pem)) {
    return BadKubeconfig(key, "-data is not base64");
  }
  if (!absl::StrContains(pem, "-----BEGIN ")) return BadKubeconfig(key, " is not in PEM");
  return pem;
}

absl::StatusOr<http::Endpoint> ReadCluster(const Json& cluster,
                                           const std::filesystem::path& folder) {
  RETURN_IF_ERROR(CheckSupported(
      cluster, "cluster",
      {"server", "certificate-authority", "certificate-authority-data", "tls-server-name",
       "proxy-url", "insecure-skip-tls-verify", "disable-compression", "extensions"}));
  if (IsSwitchedOn(cluster, "insecure-skip-tls-verify")) {
    return BadKubeconfig(
        "sandboxd always verifies the server; replace insecure-skip-tls-verify with "
        "certificate-authority");
  }
  http::Endpoint endpoint = {.url = TextAt(cluster, "/server"),
                             .proxy = TextAt(cluster, "/proxy-url"),
                             .server_name = TextAt(cluster, "/tls-server-name")};
  const std::string host = HostOf(endpoint.url);
  const bool is_local = host == "localhost" || host == "127.0.0.1" || host == "::1";
  if (!http::OriginOf(endpoint.url).uses_tls && !is_local) {
    return BadKubeconfig("its cluster needs a `server` that starts with https://");
  }
  ASSIGN_OR_RETURN(endpoint.roots, ReadPem(cluster, "certificate-authority", folder));
  return endpoint;
}

// The cluster as a plug-in is told of it.
Json DescribeCluster(const Json& cluster, const http::Endpoint& endpoint) {
  Json described = {{"server", endpoint.url}};
  if (!endpoint.roots.empty()) {
    described["certificate-authority-data"] = absl::Base64Escape(endpoint.roots);
  }
  if (!endpoint.server_name.empty()) described["tls-server-name"] = endpoint.server_name;
  if (!endpoint.proxy.empty()) described["proxy-url"] = endpoint.proxy;
  for (const Json& entry : At(cluster, "/extensions")) {
    if (TextAt(entry, "/name") == "client.authentication.k8s.io/exec") {
      described["config"] = At(entry, "/extension");
    }
  }
  return described;
}

absl::StatusOr<ExecPlugin> ReadPlugin(const Json& exec, Json cluster,
                                      const std::filesystem::path& folder) {
  RETURN_IF_ERROR(CheckSupported(exec, "user's exec",
                                 {"apiVersion", "command", "args", "env", "installHint",
                                  "interactiveMode", "provideClusterInfo"}));
  ExecPlugin plugin = {.api_version = TextAt(exec, "/apiVersion"),
                       .install_hint = TextAt(exec, "/installHint")};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    return BadKubeconfig("exec.apiVersion must be client.authentication.k8s.io/v1 or v1beta1");
  }
  if (TextAt(exec, "/interactiveMode") == "Always") {
    return BadKubeconfig("exec.interactiveMode is Always, but a daemon has no terminal");
  }
  const std::string command = TextAt(exec, "/command");
  if (command.empty()) return BadKubeconfig("exec has no command");
  plugin.argv = {absl::StrContains(command, '/') ? (folder / command).string() : command};
  for (const Json& argument : At(exec, "/args")) plugin.argv.push_back(TextAt(argument, ""));
  for (const Json& variable : At(exec, "/env")) {
    plugin.environment[TextAt(variable, "/name")] = TextAt(variable, "/value");
  }
  Json request = {{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}};
  request["spec"]["interactive"] = false;
  if (IsSwitchedOn(exec, "provideClusterInfo")) request["spec"]["cluster"] = std::move(cluster);
  plugin.environment["KUBERNETES_EXEC_INFO"] = TextOf(request);
  return plugin;
}

absl::Status ReadUser(const Json& user, const Json& cluster, const std::filesystem::path& folder,
                      ClusterAccess& access) {
  RETURN_IF_ERROR(
      CheckSupported(user, "user",
                     {"token", "tokenFile", "client-certificate", "client-key",
                      "client-certificate-data", "client-key-data", "exec", "extensions"}));
  access.token = Secret(absl::StripAsciiWhitespace(TextAt(user, "/token")));
  if (const std::string file = TextAt(user, "/tokenFile"); !file.empty()) {
    access.token_file = folder / file;
    RETURN_IF_ERROR(CheckOutOfSandboxesSight(access.token_file));
  }
  ASSIGN_OR_RETURN(access.endpoint.client_certificate, ReadPem(user, "client-certificate", folder));
  ASSIGN_OR_RETURN(const std::string key, ReadPem(user, "client-key", folder));
  access.endpoint.client_key = Secret(key);
  if (At(user, "/exec").empty()) return absl::OkStatus();
  if (!access.token.empty() || !access.token_file.empty() || !key.empty()) {
    return BadKubeconfig("its user has both exec and another credential; keep one");
  }
  ASSIGN_OR_RETURN(access.plugin, ReadPlugin(At(user, "/exec"),
                                             DescribeCluster(cluster, access.endpoint), folder));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ClusterAccess> ReadKubeconfig(const std::filesystem::path& file,
                                             std::string context) {
  RETURN_IF_ERROR(CheckOutOfSandboxesSight(file));
  ASSIGN_OR_RETURN(const std::string text, BackendStatusOr(ReadSmallFile(AT_FDCWD, file)));
  ASSIGN_OR_RETURN(const Json config, ParseYaml(text, Scalars::kText));
  if (context.empty()) context = TextAt(config, "/current-context");
  if (context.empty()) return BadKubeconfig("it has no current-context, and `context` names none");
  ASSIGN_OR_RETURN(const Json chosen, FindEntry(config, "context", context));
  RETURN_IF_ERROR(
      CheckSupported(chosen, "context", {"cluster", "user", "namespace", "extensions"}));
  ASSIGN_OR_RETURN(const Json cluster, FindEntry(config, "cluster", TextAt(chosen, "/cluster")));
  ClusterAccess access = {.default_namespace = TextAt(chosen, "/namespace")};
  ASSIGN_OR_RETURN(access.endpoint, ReadCluster(cluster, file.parent_path()));
  if (const std::string name = TextAt(chosen, "/user"); !name.empty()) {
    ASSIGN_OR_RETURN(const Json user, FindEntry(config, "user", name));
    RETURN_IF_ERROR(ReadUser(user, cluster, file.parent_path(), access));
  }
  return access;
}

absl::StatusOr<ClusterAccess> ReadInClusterAccess() {
  const std::filesystem::path account = "/var/run/secrets/kubernetes.io/serviceaccount";
  const char* const host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* const port = std::getenv("KUBERNETES_SERVICE_PORT");
  if (host == nullptr || port == nullptr) {
    return absl::FailedPreconditionError("the daemon is not in a pod, and `kubeconfig` is not set");
  }
  ClusterAccess access = {.token_file = account / "token"};
  access.endpoint.url = absl::StrContains(host, ':') ? absl::StrCat("https://[", host, "]:", port)
                                                     : absl::StrCat("https://", host, ":", port);
  ASSIGN_OR_RETURN(access.endpoint.roots,
                   BackendStatusOr(ReadSmallFile(AT_FDCWD, account / "ca.crt")));
  ASSIGN_OR_RETURN(access.default_namespace,
                   BackendStatusOr(ReadSmallFile(AT_FDCWD, account / "namespace")));
  absl::StripAsciiWhitespace(&access.default_namespace);
  return access;
}

std::string HostOf(const std::string& url) {
  const std::string host = http::OriginOf(url).host;
  return std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
}

}  // namespace sandboxd::kubernetes
