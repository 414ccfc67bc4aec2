#ifndef DAEMON_SERVICE_TRANSPORT_UNKNOWN_FIELDS_H_
#define DAEMON_SERVICE_TRANSPORT_UNKNOWN_FIELDS_H_

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace sandboxd {

// A field from a newer client may be an option that this daemon would otherwise ignore.
absl::Status RefuseUnknownFields(const google::protobuf::Message& message);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_UNKNOWN_FIELDS_H_
