#include "backends/docker/docker_backend.h"

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "backends/docker/container_box.h"
#include "backends/docker/container_plan.h"
#include "backends/docker/containers.h"
#include "backends/docker/docker_sandbox.h"
#include "backends/docker/engine.h"
#include "backends/docker/images.h"
#include "backends/docker/options.h"
#include "backends/docker/survey.h"
#include "backends/docker/sweep.h"
#include "backends/docker/volumes.h"
#include "backends/guest/client/guest_sandbox.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/core/storage.h"

namespace sandboxd::docker {
namespace {

constexpr std::chrono::seconds kProbePatience{15};
// The daemon's start waits for the first probe, so that gives up early on a silent engine.
constexpr std::chrono::seconds kFirstPingPatience{3};

// The engine's commit leaves out the folders that an image of its own names in VOLUME lines.
void NoteImageVolumes(const Json& container, NewSnapshot& snapshot) {
  constexpr size_t kMaxSkipped = 100;
  for (const auto& [path, empty] : At<std::map<std::string, Json>>(container, "/Config/Volumes")) {
    if (++snapshot.skipped_count > kMaxSkipped) continue;
    snapshot.skipped.push_back(Printable(path) + ": a VOLUME of the image");
  }
}

class DockerBackend : public Backend, private Storage {
 public:
  DockerBackend(const BackendContext& context, Options options, http::Client client)
      : options_(std::move(options)),
        names_(context),
        engine_(std::move(client)),
        images_(engine_, names_, holds_, options_, context.state_directory) {}

  Task<BackendOffer> Probe() override {
    absl::Status surveyed = absl::DeadlineExceededError(engine_.address() + " does not answer");
    bool worth_waiting = std::exchange(probed_, true);
    if (!worth_waiting) {
      worth_waiting = (co_await WithTimeout(kFirstPingPatience, engine_.Ping())).has_value();
    }
    if (worth_waiting) {
      surveyed = (co_await WithTimeout(kProbePatience, TakeSurvey())).value_or(surveyed);
    }
    if (surveyed.ok()) co_return survey_.offer;
    BackendOffer offer;
    offer.checks.push_back(
        {"engine", CheckStatus::kFailed, std::string(surveyed.message()),
         "start the engine and let the daemon's user reach it, or change `address`",
         /*may_pass=*/true});
    co_return offer;
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Create(
      std::string id, SandboxSpec spec, std::chrono::nanoseconds backstop) override {
    if (spec.resources.gpus > options_.gpus) {
      co_return Error(Reason::kUnschedulable, "resources.gpus is ", spec.resources.gpus,
                      ", and the backend's `gpus` says that its engine has ", options_.gpus);
    }
    const Hold guest_volume = holds_.Take(volumes_.guest_id());
    CO_ASSIGN_OR_RETURN(const Stored image, co_await ImageOf(spec));
    CO_ASSIGN_OR_RETURN(const Json mounts, co_await MountsOf(spec));
    const Json plan = PlanContainer(spec, image, mounts, survey_);
    absl::StatusOr<Started> started = co_await Start(id, plan);
    // Somebody has pruned the guest's volume, and the engine has made an empty one.
    if (absl::StrContains(started.status().message(), kGuestPath)) {
      volumes_.DoubtGuest();
      CO_RETURN_IF_ERROR(co_await containers_.Remove(id));
      started = co_await Start(id, plan);
    }
    if (ReasonOf(started.status()) == Reason::kNoSpace) {
      co_return Error(Reason::kBackendFull, started.status().message());
    }
    CO_RETURN_IF_ERROR(started);
    CO_RETURN_IF_ERROR(co_await ConfirmTier());
    const auto frost = std::make_shared<Frost>();
    auto box = MakeContainerBox(engine_, started->native_id, std::move(started->streams), frost,
                                MeasuresDisk());
    const GuestConfig config = PlanGuest(spec, image.defaults, backstop);
    CO_ASSIGN_OR_RETURN(auto guest,
                        co_await ConfigureGuest(std::move(box), config, started->native_id));
    if (const Json update = PlanTightening(spec.resources, survey_); !update.is_null()) {
      CO_RETURN_IF_ERROR(
          co_await engine_.Post(ContainerPath(started->native_id, "/update"), update));
    }
    std::unique_ptr<Sandbox> sandbox = Adopt(id, std::move(guest), frost);
    // Or a pause that fails would have no backstop to put back.
    sandbox->SetBackstop(backstop);
    co_return sandbox;
  }

  Task<absl::StatusOr<std::unique_ptr<Sandbox>>> Attach(std::string id, SandboxSpec /*spec*/,
                                                        Placement placement) override {
    const auto frost = std::make_shared<Frost>();
    auto box = MakeContainerBox(engine_, placement.native_id, nullptr, frost, MeasuresDisk());
    CO_ASSIGN_OR_RETURN(auto guest, RejoinGuest(std::move(box), std::move(placement)));
    co_return Adopt(id, std::move(guest), frost);
  }

  Task<absl::Status> Destroy(std::string id) override {
    guests_.erase(id);
    return containers_.Remove(std::move(id));
  }

  Task<absl::Status> SetPaused(std::string id, bool paused) override {
    const absl::StatusOr<std::shared_ptr<PausableGuest>> guest = GuestOf(id);
    if (!guest.ok()) co_return paused ? guest.status() : absl::OkStatus();
    co_return co_await (*guest)->SetPaused(paused);
  }

  Storage* storage() override { return this; }

  Task<absl::StatusOr<std::vector<std::string>>> List() override {
    CO_ASSIGN_OR_RETURN(std::vector<std::string> ids, co_await containers_.List());
    std::erase_if(ids, [](const std::string& id) { return id.starts_with(kHelperPrefix); });
    co_return ids;
  }

 private:
  struct Started {
    std::string native_id;
    std::unique_ptr<Channel> streams;
  };

  Task<absl::Status> TakeSurvey() {
    CO_ASSIGN_OR_RETURN(const Json version, co_await engine_.Negotiate());
    CO_ASSIGN_OR_RETURN(const Json info, co_await engine_.Call("GET", "/info"));
    survey_ = Survey::Of(version, info, options_);
    co_return absl::OkStatus();
  }

  bool MeasuresDisk() const { return survey_.offer.capabilities.contains(Capability::kDiskUsage); }

  // An engine can be given other runtimes while it runs.
  Task<absl::Status> ConfirmTier() {
    if (survey_.offer.tier <= IsolationTier::kContainer) co_return absl::OkStatus();
    CO_ASSIGN_OR_RETURN(const Json info, co_await engine_.Call("GET", "/info"));
    const auto used =
        survey_.is_podman ? At<std::string>(info, "/DefaultRuntime") : survey_.runtime;
    if (TierOf(info, used) == survey_.offer.tier) co_return absl::OkStatus();
    co_return Error(Reason::kBackendUnavailable, "the engine's runtime ", Quoted(used),
                    " no longer has the tier ", NameOf(survey_.offer.tier),
                    "; change it back, or restart the daemon");
  }

  Task<absl::StatusOr<Stored>> ImageOf(const SandboxSpec& spec) {
    if (spec.root.handle.empty()) co_return co_await images_.Default();
    co_return Stored::FromHandle(spec.root.handle, holds_);
  }

  Task<absl::StatusOr<Json>> MountsOf(const SandboxSpec& spec) {
    Json mounts;
    mounts.push_back(VolumeMount(names_.Full(volumes_.guest_id()), kGuestDirectory, true));
    for (const Mount& mount : spec.mounts) {
      if ((mount.path + "/").starts_with(absl::StrCat(kGuestDirectory, "/"))) {
        co_return Error(Reason::kInvalidArgument, "a mount overlaps the sandbox's own ",
                        kGuestDirectory);
      }
      CO_ASSIGN_OR_RETURN(const Stored volume, Stored::FromHandle(mount.contents.handle, holds_));
      // The engine would silently make a new one.
      const absl::Status found = (co_await engine_.Call("GET", "/volumes/" + volume.name)).status();
      if (RefusalOf(found) == kNotFound) {
        co_return Error(Reason::kVolumeNotFound, "the volume ", Quoted(mount.volume),
                        " was removed from the container engine; delete it, and make it again");
      }
      CO_RETURN_IF_ERROR(found);
      mounts.push_back(VolumeMount(volume.name, mount.path, mount.read_only));
    }
    co_return mounts;
  }

  Task<absl::StatusOr<Started>> Start(const std::string& id, const Json& plan) {
    CO_RETURN_IF_ERROR(co_await volumes_.InstallGuest());
    const absl::StatusOr<std::string> made = co_await containers_.Create(id, plan);
    if (RefusalOf(made.status()) == kNotFound) {
      co_return Error(Reason::kImageNotFound,
                      "its image or snapshot was removed from the container engine; pull or import "
                      "an image again");
    }
    CO_RETURN_IF_ERROR(made);
    const std::string attach = ContainerPath(*made, "/attach?stream=1&stdin=1&stdout=1&stderr=1");
    CO_ASSIGN_OR_RETURN(auto streams, co_await engine_.Hijack(attach, nullptr));
    CO_RETURN_IF_ERROR(co_await engine_.Call("POST", ContainerPath(*made, "/start")));
    co_return Started{*made, std::move(streams)};
  }

  std::unique_ptr<Sandbox> Adopt(const std::string& id, std::unique_ptr<Sandbox> guest,
                                 std::shared_ptr<Frost> frost) {
    auto pausable = std::make_shared<PausableGuest>(engine_, std::move(guest), std::move(frost));
    guests_[id] = pausable;
    return MakeDockerSandbox(std::move(pausable));
  }

  absl::StatusOr<std::shared_ptr<PausableGuest>> GuestOf(const std::string& id) const {
    const auto found = guests_.find(id);
    if (found != guests_.end() && !found->second.expired()) return found->second.lock();
    return Error(Reason::kSandboxEnded, "the sandbox has ended");
  }

  absl::StatusOr<HeldContents> Open(std::string_view handle) override {
    ASSIGN_OR_RETURN(Stored stored, Stored::FromHandle(handle, holds_));
    return std::make_shared<Stored>(std::move(stored));
  }

  Task<absl::StatusOr<NewImage>> PullImage(ImageOrder order, RegistryAccess access) override {
    return images_.Pull(std::move(order), std::move(access));
  }

  Task<absl::StatusOr<NewImage>> ImportImage(ImageOrder order,
                                             Source<std::string> archive) override {
    return images_.Import(std::move(order), std::move(archive));
  }

  // What its container was made from. The image of the config may be another by now.
  Task<absl::StatusOr<Stored>> BaseOf(const Json& container, const SandboxSpec& spec) {
    if (!spec.root.handle.empty()) co_return Stored::FromHandle(spec.root.handle, holds_);
    CO_ASSIGN_OR_RETURN(std::optional<Stored> image,
                        co_await images_.Borrow(At<std::string>(container, "/Image")));
    if (image) co_return *std::move(image);
    co_return Error(Reason::kImageNotFound, "its image was removed from the container engine");
  }

  Task<absl::StatusOr<NewSnapshot>> Snapshot(std::string id, SandboxSpec spec) override {
    CO_ASSIGN_OR_RETURN(const auto guest, GuestOf(id));
    CO_ASSIGN_OR_RETURN(const Json container, co_await containers_.Find(id));
    if (container.is_null()) co_return Error(Reason::kSandboxEnded, "its container is gone");
    CO_ASSIGN_OR_RETURN(const Stored base, co_await BaseOf(container, spec));
    const bool was_paused = guest->frozen();
    CO_RETURN_IF_ERROR(co_await guest->SetPaused(true));
    absl::StatusOr<Stored> made =
        co_await images_.Commit(guest->guest().placement().native_id, base);
    CO_RETURN_IF_ERROR(co_await guest->SetPaused(was_paused));
    CO_RETURN_IF_ERROR(made);
    NewSnapshot snapshot = {std::make_shared<Stored>(*std::move(made))};
    NoteImageVolumes(container, snapshot);
    co_return snapshot;
  }

  Task<absl::StatusOr<HeldContents>> MakeVolume() override {
    const auto volume = std::make_shared<Stored>();
    volume->hold = holds_.TakeNew();
    volume->name = names_.Full(*volume->hold);
    CO_RETURN_IF_ERROR(co_await volumes_.Make(*volume->hold, survey_.is_podman));
    co_return volume;
  }

  // One that a cancelled call has left would keep its image and its volume from being removed.
  Task<absl::Status> SweepHelpers() {
    CO_ASSIGN_OR_RETURN(const std::vector<std::string> ids, co_await containers_.List());
    absl::Status status;
    for (const std::string& id : ids) {
      std::string_view hold = id;
      if (!absl::ConsumePrefix(&hold, kHelperPrefix) || holds_.Has(std::string(hold))) continue;
      status.Update(co_await containers_.Remove(id));
    }
    co_return status;
  }

  Task<absl::Status> Collect() override {
    const std::set<std::string> held = holds_.All();
    const IsUnwanted is_unwanted = [&](const std::string& id) {
      if (held.contains(id) || holds_.Has(id)) return false;
      if (id != volumes_.guest_id()) return true;
      // The guest goes last, so that a private daemon leaves nothing behind.
      if (!held.empty() || !guests_.empty()) return false;
      volumes_.DoubtGuest();
      return true;
    };
    absl::Status status = co_await SweepHelpers();
    status.Update(co_await SweepImages(engine_, names_, is_unwanted));
    status.Update(co_await SweepVolumes(engine_, names_, is_unwanted));
    co_return status;
  }

  const Options options_;
  const Names names_;
  Engine engine_;
  bool probed_ = false;
  Survey survey_;
  Holds holds_;
  Containers containers_{engine_, names_};
  Volumes volumes_{engine_, names_, containers_, holds_};
  Images images_;
  std::map<std::string, std::weak_ptr<PausableGuest>> guests_;
};

absl::StatusOr<BackendMaker> Configure(Settings& settings) {
  ASSIGN_OR_RETURN(const Options options, Options::Read(settings));
  const absl::StatusOr<http::Client> client = http::Client::For(options.endpoint);
  if (!client.ok()) {
    return settings.Invalid("address", absl::StrCat("cannot be used: ", client.status().message()));
  }
  return [options, client = *client](const BackendContext& context) {
    return std::make_unique<DockerBackend>(context, options, client);
  };
}

}  // namespace
}  // namespace sandboxd::docker

namespace sandboxd {

BackendFactory DockerBackendFactory() {
  return {.name = "docker", .enablement = Enablement::kOptIn, .configure = docker::Configure};
}

}  // namespace sandboxd
