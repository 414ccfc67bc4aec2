#include "daemon/service/transport/unknown_fields.h"

#include "base/status_macros.h"
#include "base/version.h"
#include "daemon/core/error.h"
#include "google/protobuf/descriptor.h"

namespace sandboxd {

// NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth.
absl::Status RefuseUnknownFields(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Error(Reason::kInvalidArgument, message.GetDescriptor()->name(), " has field number ",
                 unknown.field(0).number(), ", which sandboxd ", kVersion,
                 " does not know; upgrade the daemon");
  }
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor* const field = message.GetDescriptor()->field(i);
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (field->is_repeated()) {
      for (int j = 0; j < reflection.FieldSize(message, field); ++j) {
        RETURN_IF_ERROR(RefuseUnknownFields(reflection.GetRepeatedMessage(message, field, j)));
      }
    } else if (reflection.HasField(message, field)) {
      RETURN_IF_ERROR(RefuseUnknownFields(reflection.GetMessage(message, field)));
    }
  }
  return absl::OkStatus();
}

}  // namespace sandboxd
