#include "backends/cloudflare/bucket.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/pipes.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd::cloudflare {
namespace {

constexpr const char* kTopOfBucket = "/workspace/bucket";

bool IsBucketName(std::string_view name) {
  const auto is_plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  return name.size() >= 3 && name.size() <= 63 && is_plain(name.front()) && is_plain(name.back()) &&
         std::ranges::all_of(name, [&](char c) { return is_plain(c) || c == '.' || c == '-'; });
}

bool IsHttpsOrigin(std::string_view url) {
  absl::ConsumeSuffix(&url, "/");
  return absl::ConsumePrefix(&url, "https://") && !url.empty() &&
         std::ranges::all_of(
             url, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains(".-:[]", c); });
}

// Without `credentialProxy` the bridge writes the bucket's key to a file in the container, and one
// that is too old for that option drops it without a word. One that knows it objects to a value of
// the wrong type. This request names no bucket, so neither mounts anything.
Task<absl::Status> CheckKeyStaysOutside(Container& container) {
  Json probe;
  probe["mountPath"] = kTopOfBucket;
  probe["options"]["credentialProxy"] = "probe";
  const absl::Status answer = co_await container.Post("/mount", std::move(probe));
  const int refusal = hosted::RefusalOf(answer);
  if (refusal == 400 && absl::StrContains(answer.message(), "credentialProxy")) {
    co_return absl::OkStatus();
  }
  if (!answer.ok() && refusal != 400 && refusal != hosted::kNotFound) co_return answer;
  co_return Error(Reason::kCapabilityMissing,
                  "the Worker lacks the mount option credentialProxy, so a mount would put the "
                  "bucket's key in the sandbox; deploy a newer one");
}

Json MountRequest(const std::string& endpoint, const std::string& bucket, const std::string& path) {
  Json request;
  request["bucket"] = bucket;
  request["mountPath"] = path;
  request["options"]["endpoint"] = endpoint;
  request["options"]["credentialProxy"] = true;
  // Otherwise it takes minutes to see what another sandbox has written.
  request["options"]["s3fsOptions"] = Json::array({"stat_cache_expire=1"});
  return request;
}

Task<absl::Status> SendMount(Container& container, Json request) {
  const std::string path = TextAt(request, "/mountPath");
  const std::string word = hosted::ShellQuoted(path);
  // The dot keeps the shell from dropping a newline at the path's end.
  std::string script =
      absl::Substitute(R"sh(p=$0; [ "$$(realpath -m "$$p" | head -c -1; echo .)" = "$$p." ] || )sh"
                       R"sh({ echo it passes through a link >&2; exit 1; }; mkdir -p "$$p")sh",
                       word);
  CO_RETURN_IF_ERROR(co_await container.Run("make the folder " + Quoted(path), std::move(script)));
  const absl::Status sent = co_await container.Post("/mount", std::move(request));
  if (!hosted::IsInDoubt(sent)) co_return sent;
  // The reply may have been lost, or an earlier daemon may have mounted it.
  if ((co_await container.Run("find the mount", "mountpoint -q " + word)).ok()) {
    co_return absl::OkStatus();
  }
  co_return absl::StrContains(sent.message(), "mount failed")
      ? Error(Reason::kBackendFailed, sent.message())
      : sent;
}

}  // namespace

absl::StatusOr<Bucket> Bucket::Read(Settings& table) {
  Bucket bucket;
  ASSIGN_OR_RETURN(bucket.name_, table.GetString("bucket", ""));
  ASSIGN_OR_RETURN(bucket.endpoint_, table.GetString("bucket_endpoint", ""));
  if (bucket.name_.empty() && bucket.endpoint_.empty()) return bucket;
  if (!IsBucketName(bucket.name_)) {
    return table.Invalid("bucket", "must be 3 to 63 lowercase letters, digits, dots and hyphens");
  }
  if (!IsHttpsOrigin(bucket.endpoint_)) {
    return table.Invalid("bucket_endpoint",
                         "must be https://HOST, with no path and no key: the bucket's key is a "
                         "secret of the Worker's");
  }
  return bucket;
}

Task<absl::Status> Bucket::Mount(Container& container,
                                 std::vector<hosted::VolumeMount> mounts) const {
  if (!mounts.empty()) CO_RETURN_IF_ERROR(co_await CheckKeyStaysOutside(container));
  for (const hosted::VolumeMount& mount : mounts) {
    Json request = MountRequest(endpoint_, mount.volume.native_id, mount.path);
    request["options"]["prefix"] = absl::StrCat("/", mount.volume.name, "/");
    request["options"]["readOnly"] = mount.read_only;
    CO_RETURN_IF_ERROR(co_await SendMount(container, std::move(request)));
  }
  co_return absl::OkStatus();
}

Task<absl::Status> Bucket::MakeVolume(Container& errand, const std::string& volume) const {
  return RunAtTop(errand, name_, "make the volume",
                  "mkdir -p -m 777 " + hosted::ShellQuoted(volume));
}

Task<absl::Status> Bucket::DeleteVolume(Container& errand, const hosted::Asset& volume) const {
  return RunAtTop(errand, volume.native_id.empty() ? name_ : volume.native_id, "delete the volume",
                  absl::Substitute("rm -rf $0 2>/dev/null || { chmod -R u+rwX $0 && rm -rf $0; }",
                                   hosted::ShellQuoted(volume.name)));
}

Task<absl::Status> Bucket::RunAtTop(Container& errand, std::string bucket, std::string task,
                                    std::string script) const {
  CO_RETURN_IF_ERROR(co_await CheckKeyStaysOutside(errand));
  CO_RETURN_IF_ERROR(co_await SendMount(errand, MountRequest(endpoint_, bucket, kTopOfBucket)));
  script = absl::Substitute("cd $0 && mountpoint . >&2 && { $1; }", kTopOfBucket, script);
  CO_RETURN_IF_ERROR(co_await errand.Run(std::move(task), std::move(script)));
  Json request;
  request["mountPath"] = kTopOfBucket;
  co_return co_await errand.Post("/unmount", std::move(request));
}

}  // namespace sandboxd::cloudflare
