#include "clients/cli/top.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "clients/cli/cells.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "clients/cli/table.h"
#include "clients/cli/terminal.h"
#include "clients/cpp/durations.h"
#include "google/protobuf/struct.pb.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kMeasurementsAtOnce = 16;
// So that sandboxes that do not answer cannot freeze the view.
constexpr absl::Duration kTimeForOneMeasurement = absl::Seconds(5);
constexpr absl::Duration kTimeForAllMeasurements = absl::Seconds(15);
constexpr std::chrono::nanoseconds kFirstFrameDelay = std::chrono::milliseconds(500);

struct Sample {
  v1::Sandbox sandbox;
  std::optional<v1::Usage> usage;
  std::chrono::steady_clock::time_point time;
  std::optional<double> cpu_percent;  // Of one core, since the sample before.
};

using Samples = std::vector<Sample>;

void Measure(const client::Client& client, Samples& samples) {
  client::Connection impatient = client.connection();
  impatient.retry_time = absl::ZeroDuration();
  impatient.call_timeout = kTimeForOneMeasurement;
  const client::Client asker(std::move(impatient));
  const absl::Time deadline = absl::Now() + kTimeForAllMeasurements;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < samples.size() && absl::Now() < deadline; i = next++) {
      absl::StatusOr<v1::Usage> usage = asker.sandbox(samples[i].sandbox.id()).GetUsage();
      if (usage.ok()) samples[i].usage = *std::move(usage);
      samples[i].time = std::chrono::steady_clock::now();
    }
  };
  std::vector<std::jthread> workers(std::min(kMeasurementsAtOnce, samples.size()));
  for (std::jthread& worker : workers) worker = std::jthread(work);
}

absl::StatusOr<Samples> TakeSamples(const client::Client& client, const Arguments& arguments,
                                    const Samples& before) {
  v1::ListSandboxesRequest request;
  request.mutable_labels()->insert(arguments.labels.begin(), arguments.labels.end());
  ASSIGN_OR_RETURN(const v1::ListSandboxesResponse list, client.ListSandboxes(request));
  Samples samples;
  for (const v1::Sandbox& sandbox : list.sandboxes()) samples.push_back({.sandbox = sandbox});
  Measure(client, samples);

  std::map<std::string_view, const Sample*> earlier;
  for (const Sample& sample : before) earlier[sample.sandbox.id()] = &sample;
  for (Sample& sample : samples) {
    const Sample* const last = earlier[sample.sandbox.id()];
    if (!sample.usage || last == nullptr || !last->usage) continue;
    const absl::Duration used =
        client::FromProto(sample.usage->cpu_time()) - client::FromProto(last->usage->cpu_time());
    sample.cpu_percent =
        std::max(0.0, 100 * absl::FDivDuration(used, absl::FromChrono(sample.time - last->time)));
  }
  const auto weight = [by_memory = arguments.top.sort == "memory"](const Sample& sample) {
    const double cpu = sample.cpu_percent.value_or(0);
    const double memory = sample.usage ? static_cast<double>(sample.usage->memory_bytes()) : 0;
    return by_memory ? std::pair(memory, cpu) : std::pair(cpu, memory);
  };
  std::ranges::stable_sort(samples, std::greater(), weight);
  return samples;
}

std::string Percent(double value) { return absl::StrFormat("%.1f", value); }

std::string DescribeFrame(const Samples& samples) {
  const absl::Time now = absl::Now();
  double cpu_percent = 0;
  uint64_t memory_bytes = 0;
  Table rows = {{"ID", "NAME", "STATE", "BACKEND", "CPU%", "MEMORY", "LIMIT", "PIDS", "DISK",
                 "CPU_TIME", "AGE"}};
  for (const auto& [sandbox, usage, time, cpu] : samples) {
    cpu_percent += cpu.value_or(0);
    memory_bytes += usage ? usage->memory_bytes() : 0;
    rows.push_back({sandbox.id(), sandbox.name(), Word(sandbox.state()), sandbox.backend(),
                    cpu ? Percent(*cpu) : "", usage ? FormatSize(usage->memory_bytes()) : "",
                    Limit(sandbox.resources().memory_bytes()),
                    usage ? absl::StrCat(usage->processes()) : "",
                    usage ? FormatSize(usage->disk_bytes()) : "",
                    usage ? Span(client::FromProto(usage->cpu_time())) : "",
                    Span(now - TimeOf(sandbox.create_time()))});
  }
  return absl::StrCat(absl::FormatTime("%H:%M:%S", now, absl::LocalTimeZone()),
                      "  sandboxes: ", samples.size(), "  CPU: ", Percent(cpu_percent),
                      "%  memory: ", FormatSize(memory_bytes), "\n", FormatTable(std::move(rows)));
}

// Draws over the frame before, and leaves the last line free for the cursor.
std::string FitToScreen(const std::string& frame, const v1::TerminalSize& size) {
  std::string text = "\x1b[H";
  uint32_t lines = 0;
  for (const std::string_view line : absl::StrSplit(frame, '\n', absl::SkipEmpty())) {
    if (++lines >= size.rows()) break;
    absl::StrAppend(&text, "\x1b[2K", line.substr(0, size.columns()), "\n");
  }
  return text + "\x1b[J";
}

absl::Status PrintFrameAsJson(const Samples& samples) {
  google::protobuf::Struct frame;
  auto& list = *(*frame.mutable_fields())["sandboxes"].mutable_list_value();
  for (const auto& [sandbox, usage, time, cpu] : samples) {
    auto& fields = *list.add_values()->mutable_struct_value()->mutable_fields();
    const auto set = [&](const char* key, auto number) {
      fields[key].set_number_value(static_cast<double>(number));
    };
    fields["id"].set_string_value(sandbox.id());
    fields["name"].set_string_value(sandbox.name());
    fields["state"].set_string_value(Word(sandbox.state()));
    fields["backend"].set_string_value(sandbox.backend());
    set("memory_limit_bytes", sandbox.resources().memory_bytes());
    if (cpu) set("cpu_percent", *cpu);
    if (!usage) continue;
    set("cpu_seconds", absl::ToDoubleSeconds(client::FromProto(usage->cpu_time())));
    set("memory_bytes", usage->memory_bytes());
    set("processes", usage->processes());
    set("disk_bytes", usage->disk_bytes());
  }
  return PrintJson(frame);
}

absl::Status PrintFrame(const Samples& samples, const Arguments& arguments) {
  if (arguments.json) return PrintFrameAsJson(samples);
  const std::optional<v1::TerminalSize> size = LocalTerminalSize();
  const bool redraws = isatty(STDOUT_FILENO) == 1 && size && size->rows() > 1 &&
                       size->columns() > 0 && arguments.top.frames != 1;
  const std::string frame = DescribeFrame(samples);
  return Print(redraws ? FitToScreen(frame, *size) : frame);
}

}  // namespace

absl::Status ShowTop(const client::Client& client, const Arguments& arguments) {
  const TopArguments& top = arguments.top;
  ASSIGN_OR_RETURN(Samples samples, TakeSamples(client, arguments, {}));
  for (uint64_t shown = 0; top.frames == 0 || shown < top.frames; ++shown) {
    std::this_thread::sleep_for(shown == 0 ? std::min(top.interval, kFirstFrameDelay)
                                           : top.interval);
    ASSIGN_OR_RETURN(samples, TakeSamples(client, arguments, samples));
    RETURN_IF_ERROR(PrintFrame(samples, arguments));
  }
  return absl::OkStatus();
}

}  // namespace sandboxd::cli
