#include "backends/cloudflare/exec_events.h"

#include "absl/strings/escaping.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/pipes.h"
#include "base/status_macros.h"

namespace sandboxd::cloudflare {

Task<absl::StatusOr<ExecEvent>> ReadExecEvent(const hosted::Config& config,
                                              http::ResponseStream& events) {
  CO_ASSIGN_OR_RETURN(const std::optional<hosted::ServerEvent> event,
                      co_await hosted::ReadServerEvent(events));
  if (!event) co_return hosted::BadReply(config, "a command's events end before its exit");
  if (event->name.empty()) co_return hosted::BadReply(config, "a command's event has no name");
  if (event->name == "error") {
    co_return hosted::Refusal(config, 502, TextAt(ParseJson(event->data), "/error"));
  }
  ExecEvent read;
  if (event->name == "exit") {
    const Json exit = ParseJson(event->data);
    read.exit_code = At(exit, "/exit_code").is_number() ? NumberAt(exit, "/exit_code") : -1;
    // To read on to the end lets the connection be used again.
    CO_RETURN_IF_ERROR(co_await events.ReadAll());
  } else if (event->name == "stdout" || event->name == "stderr") {
    if (!absl::Base64Unescape(event->data, event->name == "stdout" ? &read.out : &read.err)) {
      co_return hosted::BadReply(config, "a command's output is not in base64");
    }
  }
  co_return read;
}

}  // namespace sandboxd::cloudflare
