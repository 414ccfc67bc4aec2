#include "backends/docker/container_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "backends/docker/volumes.h"
#include "backends/guest/client/guest_sandbox.h"
#include "backends/system/kernel_limits.h"

namespace sandboxd::docker {
namespace {

constexpr const char* kTrustPath = "/run/trust";
constexpr int64_t kCpuPeriodMicroseconds = 100'000;
// The guest, and the keeper of one command.
constexpr uint64_t kOwnProcesses = 2;
// runc's own threads count until it has started the guest, and it crashes if it cannot make one.
constexpr uint64_t kLeastPidsAtStart = 32;

// Enough for root to own files, switch users and install packages. Other users get none.
constexpr std::array kKeptCapabilities = {"CHOWN",     "DAC_OVERRIDE", "FOWNER", "FSETID",
                                          "KILL",      "SETGID",       "SETUID", "NET_BIND_SERVICE",
                                          "SYS_CHROOT"};

uint64_t PidsOf(const Resources& limits) {
  return std::min(limits.max_processes + kOwnProcesses, kMostPids);
}

// Podman cannot change a limit through this API.
bool StartsWithMorePids(const Resources& limits, const Survey& survey) {
  return limits.max_processes != 0 && PidsOf(limits) < kLeastPidsAtStart && !survey.is_podman;
}

void PlanLimits(const Resources& limits, const Survey& survey, Json& host) {
  host["ShmSize"] = limits.memory_bytes != 0 ? limits.memory_bytes / 2 : uint64_t{1} << 30U;
  if (limits.memory_bytes != 0) {
    host["Memory"] = limits.memory_bytes;
    if (survey.limits_swap) host["MemorySwap"] = limits.memory_bytes;
  }
  if (limits.cpus != 0) {
    host["CpuPeriod"] = kCpuPeriodMicroseconds;
    host["CpuQuota"] = std::llround(limits.cpus * kCpuPeriodMicroseconds);
  }
  if (limits.max_processes != 0) {
    host["PidsLimit"] = StartsWithMorePids(limits, survey) ? kLeastPidsAtStart : PidsOf(limits);
  }
  if (limits.gpus != 0) {
    host["DeviceRequests"][0] = {{"Count", limits.gpus},
                                 {"Capabilities", Json::array({Json::array({"gpu"})})}};
  }
}

}  // namespace

Json PlanContainer(const SandboxSpec& spec, const Stored& image, Json mounts,
                   const Survey& survey) {
  // What an engine's own config could set otherwise is spelt out.
  Json host = {
      {"NetworkMode", "none"},
      {"IpcMode", "private"},
      {"CapDrop", Json::array({"ALL"})},
      {"CapAdd", kKeptCapabilities},
      {"SecurityOpt", Json::array({"no-new-privileges"})},
      {"Init", false},
      // When the host runs out of memory, sandboxes go first.
      {"OomScoreAdj", 500},
      {"RestartPolicy", {{"Name", "no"}}},
      // Its stdout is the channel to the guest.
      {"LogConfig", {{"Type", "none"}}},
      {"Mounts", std::move(mounts)},
      {"Tmpfs", {{kTrustPath, "mode=755,size=32m"}}},
      {"ExtraHosts", Json::array({"sandbox:127.0.1.1"})},
      {"Sysctls", {{"net.ipv4.ip_unprivileged_port_start", "0"}}},
  };
  // Only this value also stops dumps that are piped to the host's handler.
  host["Ulimits"][0] = {{"Name", "core"}, {"Soft", 1}, {"Hard", 1}};
  if (!survey.is_podman) {
    host["Runtime"] = survey.runtime;
    host["Dns"] = Json::array({"127.0.0.1"});
    host["DnsSearch"] = Json::array({"."});
  }
  PlanLimits(spec.resources, survey, host);
  const std::string& directory = image.defaults.working_directory;
  Json plan = {
      {"Image", image.name},
      {"Entrypoint", Json::array({kGuestPath})},
      {"Cmd", Json::array({"serve", "--stdio"})},
      {"User", "0:0"},
      {"WorkingDir", directory.empty() ? "/" : directory},
      {"Hostname", "sandbox"},
      {"OpenStdin", true},
      {"StdinOnce", true},
      {"Healthcheck", {{"Test", Json::array({"NONE"})}}},
      {"HostConfig", std::move(host)},
  };
  // NVIDIA's runtime gives a container the GPUs that its image asks for by this variable.
  plan["Env"][0] =
      spec.resources.gpus == 0 ? "NVIDIA_VISIBLE_DEVICES=void" : "NVIDIA_VISIBLE_DEVICES";
  return plan;
}

Json PlanTightening(const Resources& limits, const Survey& survey) {
  if (!StartsWithMorePids(limits, survey)) return nullptr;
  return {{"PidsLimit", PidsOf(limits)}};
}

GuestConfig PlanGuest(const SandboxSpec& spec, const ImageDefaults& image,
                      std::chrono::nanoseconds backstop) {
  GuestConfig config = NewGuestConfig(spec, backstop);
  config.default_user = std::to_string(kDefaultUserId);
  config.multiple_users = true;
  config.workspace = "/workspace";
  config.trust_directory = kTrustPath;
  config.image_environment = image.environment;
  if (config.user.empty()) config.user = image.user;
  if (!image.working_directory.empty()) {
    std::filesystem::path directory = image.working_directory;
    if (!spec.working_directory.empty()) directory /= spec.working_directory;
    config.working_directory = directory;
  }
  return config;
}

}  // namespace sandboxd::docker
