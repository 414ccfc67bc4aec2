#include "daemon/ports/preview_records.h"

#include <chrono>
#include <utility>

#include "daemon/store/json_document.h"

namespace sandboxd {
namespace {

using Json = nlohmann::json;

}  // namespace

Document PreviewDocument(const PreviewRecord& record) {
  Json json = {{"id", record.id},
               {"sha256", record.digest},
               {"tenant", record.tenant},
               {"sandbox_id", record.sandbox_id},
               {"port", record.port},
               {"creator", record.creator},
               {"create_time", NanosecondsOf(record.create_time)}};
  if (record.expire_time) json["expire_time"] = NanosecondsOf(*record.expire_time);
  return MakeDocument(kPreviewDocument, record.id, std::move(json));
}

absl::StatusOr<PreviewRecord> ReadPreviewDocument(const Document& document) {
  return ReadDocument<PreviewRecord>(document, [](const Json& json) {
    PreviewRecord record;
    json.at("id").get_to(record.id);
    json.at("sha256").get_to(record.digest);
    json.at("tenant").get_to(record.tenant);
    json.at("sandbox_id").get_to(record.sandbox_id);
    json.at("port").get_to(record.port);
    json.at("creator").get_to(record.creator);
    record.create_time = TimeFrom(json.at("create_time"));
    if (json.contains("expire_time")) record.expire_time = TimeFrom(json.at("expire_time"));
    return record;
  });
}

Document ListenerDocument(uint16_t port) {
  return MakeDocument(kPreviewListenerDocument, "localhost", {{"port", port}});
}

absl::StatusOr<uint16_t> ReadListenerDocument(const Document& document) {
  return ReadDocument<uint16_t>(document,
                                [](const Json& json) { return json.at("port").get<uint16_t>(); });
}

}  // namespace sandboxd
