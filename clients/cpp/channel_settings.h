#ifndef CLIENTS_CPP_CHANNEL_SETTINGS_H_
#define CLIENTS_CPP_CHANNEL_SETTINGS_H_

#include "grpcpp/support/channel_arguments.h"

namespace sandboxd::client {

inline grpc::ChannelArguments ChannelSettings(bool unix_socket = true) {
  grpc::ChannelArguments settings;
  // What is on its way when a connection breaks must fit in the history that the guest keeps, or a
  // reattach would miss it. So the window is fixed, where gRPC would let it grow.
  settings.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  settings.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 << 20);
  settings.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  settings.SetMaxReceiveMessageSize(65 << 20);
  settings.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 15'000);
  settings.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  settings.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  settings.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  settings.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  settings.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  settings.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  settings.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (unix_socket) settings.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return settings;
}

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_CHANNEL_SETTINGS_H_
