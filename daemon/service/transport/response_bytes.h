#ifndef DAEMON_SERVICE_TRANSPORT_RESPONSE_BYTES_H_
#define DAEMON_SERVICE_TRANSPORT_RESPONSE_BYTES_H_

#include <grpcpp/support/byte_buffer.h>

#include "google/protobuf/message.h"

namespace sandboxd {

// Serialises `response`. Bulk data is not copied but taken from it, which leaves it empty.
grpc::ByteBuffer TakeAsBytes(google::protobuf::Message& response);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_TRANSPORT_RESPONSE_BYTES_H_
