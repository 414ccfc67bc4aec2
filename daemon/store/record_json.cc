#include "daemon/store/record_json.h"

#include <chrono>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace sandboxd {

// The members' names are the keys, and so part of the format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EgressRule, effect, name, hosts, presets, methods, paths)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ActionRule, effect, name, patterns, users)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EgressRefusal, host, port, method, path, rule, skipped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ContentsLink, id, handle)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mount, path, read_only, volume, contents, host_path, host_root)

namespace {

using Json = nlohmann::json;

struct Writer {
  template <typename T>
  void operator()(const char* key, const T& value) {
    json[key] = value;
  }
  void operator()(const char* key, std::chrono::nanoseconds value) { json[key] = value.count(); }
  void operator()(const char* key, Time value) { (*this)(key, value.time_since_epoch()); }

  void Optional(const char* key, const auto& value) { json[key] = value; }

  std::string Text() const { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

  Json json;
};

struct Reader {
  template <typename T>
  void operator()(const char* key, T& value) const {
    json.at(key).get_to(value);
  }
  void operator()(const char* key, std::chrono::nanoseconds& value) const {
    value = std::chrono::nanoseconds(json.at(key).get<int64_t>());
  }
  void operator()(const char* key, Time& value) const {
    value = Time(std::chrono::nanoseconds(json.at(key).get<int64_t>()));
  }

  // For a key that older records lack.
  void Optional(const char* key, auto& value) const {
    if (json.contains(key)) (*this)(key, value);
  }

  Json json;
};

// Each lists the keys once, for a Writer and a Reader.

void VisitEnding(auto& ending, auto& field) {
  field("end_reason", ending.reason);
  field("end_message", ending.message);
}

void VisitSandbox(auto& record, auto& field) {
  field("name", record.name);
  field("tenant", record.tenant);
  field("creator", record.creator);
  field("accountable", record.accountable);
  field("request_id", record.request.id);
  field("request_fingerprint", record.request.fingerprint);
  field("phase", record.phase);
  field("backend", record.backend);
  field("tier", record.tier);
  field("labels", record.labels);
  field("cpus", record.spec.resources.cpus);
  field("memory_bytes", record.spec.resources.memory_bytes);
  field("max_processes", record.spec.resources.max_processes);
  field("disk_bytes", record.spec.resources.disk_bytes);
  field("network_mode", record.spec.network.mode);
  field("egress_rules", record.spec.network.rules);
  field("secrets", record.secrets);
  field("exec_rules", record.policy.exec.rules);
  field("exec_default", record.policy.exec.otherwise);
  field("write_rules", record.policy.write.rules);
  field("write_default", record.policy.write.otherwise);
  field("native", record.spec.native);
  field("requested_user", record.spec.user);
  field("requested_directory", record.spec.working_directory);
  field("environment", record.spec.environment);
  field("max_commands", record.spec.max_commands);
  field("unenforced_defaults", record.unenforced_defaults);
  field("native_id", record.placement.native_id);
  field("user", record.placement.user);
  field("working_directory", record.placement.working_directory);
  field("lease_kind", record.lease.kind);
  field("lease_length", record.lease.length);
  field("create_time", record.create_time);
  field.Optional("image", record.spec.image);
  field.Optional("root", record.spec.root);
  field.Optional("mounts", record.spec.mounts);
  field.Optional("pause", record.pause);
  field.Optional("from_pool", record.from_pool);
  field.Optional("gpus", record.spec.resources.gpus);
  if (record.phase >= Phase::kEnding) {
    field("end_time", record.end_time);
    VisitEnding(record.ending, field);
  }
}

void VisitEvent(auto& event, auto& field) {
  field("type", event.type);
  field("time", event.time);
  field("sandbox_id", event.sandbox_id);
  field("tenant", event.tenant);
  field("labels", event.labels);
}

void VisitRefusal(auto& refusal, auto& message, auto& field) {
  field("refusal", refusal);
  field("message", message);
}

void VisitAllotment(auto& allotment, auto& field) {
  field("backend", allotment.backend);
  field("cpus", allotment.resources.cpus);
  field("memory_bytes", allotment.resources.memory_bytes);
  field("disk_bytes", allotment.resources.disk_bytes);
  field("gpus", allotment.resources.gpus);
}

template <typename T>
absl::StatusOr<T> Read(std::string_view text, void (*visit)(T&, Reader&)) {
  try {
    Reader reader = {Json::parse(text)};
    T value;
    visit(value, reader);
    return value;
  } catch (const Json::exception& error) {
    // Only the number, since the message may quote a sandbox's variables.
    return absl::DataLossError(absl::StrCat("a record is corrupt (JSON error ", error.id, ")"));
  }
}

}  // namespace

std::string SandboxToJson(const SandboxRecord& record) {
  Writer writer;
  VisitSandbox(record, writer);
  return writer.Text();
}

absl::StatusOr<SandboxRecord> SandboxFromJson(std::string_view text) {
  absl::StatusOr<SandboxRecord> record = Read<SandboxRecord>(text, VisitSandbox);
  if (record.ok() && (record->phase < Phase::kCreating || record->phase > Phase::kEnded)) {
    return absl::DataLossError("a record is corrupt (unknown phase)");
  }
  return record;
}

std::string EventToJson(const Event& event) {
  Writer writer;
  VisitEvent(event, writer);
  if (event.ending) VisitEnding(*event.ending, writer);
  if (event.refusal) VisitRefusal(*event.refusal, event.message, writer);
  if (event.allotment) VisitAllotment(*event.allotment, writer);
  if (event.held_until) writer("held_until", *event.held_until);
  return writer.Text();
}

absl::StatusOr<Event> EventFromJson(std::string_view text) {
  return Read<Event>(text, [](Event& event, Reader& reader) {
    VisitEvent(event, reader);
    if (event.type == EventType::kEnded) VisitEnding(event.ending.emplace(), reader);
    if (event.type == EventType::kEgressRefused) {
      VisitRefusal(event.refusal.emplace(), event.message, reader);
    }
    if (reader.json.contains("backend")) VisitAllotment(event.allotment.emplace(), reader);
    if (reader.json.contains("held_until")) reader("held_until", event.held_until.emplace());
  });
}

}  // namespace sandboxd
