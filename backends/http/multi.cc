#include "backends/http/multi.h"

#include <fcntl.h>

#include <chrono>

#include "base/unique_fd.h"

namespace sandboxd::http {
namespace {

constexpr long kMaxIdleConnections = 16;

}  // namespace

std::unique_ptr<Pollable> WatchSocket(curl_socket_t socket) {
  UniqueFd copy(fcntl(socket, F_DUPFD_CLOEXEC, 0));
  return copy.valid() ? Pollable::Adopt(std::move(copy)) : nullptr;
}

Multi::Multi() {
  static const bool is_ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
  if (is_ready) multi_ = curl_multi_init();
  if (multi_ == nullptr) return;
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &OnSocket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &OnTimer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, kMaxIdleConnections);
  // Or destroying it would block the loop for as long as a name server is silent.
  curl_multi_setopt(multi_, CURLMOPT_QUICK_EXIT, 1L);
  driver_.Spawn(Drive());
}

Multi::~Multi() { curl_multi_cleanup(multi_); }

bool Multi::Add(CURL* easy, Progress& progress) {
  return curl_easy_setopt(easy, CURLOPT_PRIVATE, &progress) == CURLE_OK &&
         curl_multi_add_handle(multi_, easy) == CURLM_OK;
}

void Multi::Remove(CURL* easy) { curl_multi_remove_handle(multi_, easy); }

int Multi::OnSocket(CURL* /*easy*/, curl_socket_t socket, int what, void* self, void* /*unused*/) {
  Multi& multi = *static_cast<Multi*>(self);
  multi.watches_.erase(socket);
  if (what == CURL_POLL_REMOVE) return 0;
  Watch& watch = multi.watches_[socket];
  watch.socket = WatchSocket(socket);
  // Failing here would fail every transfer. This one meets its deadline instead.
  if (!watch.socket) return 0;
  if (what == CURL_POLL_IN || what == CURL_POLL_INOUT) {
    watch.waits.Spawn(multi.AwaitSocket(watch.socket.get(), socket, CURL_CSELECT_IN));
  }
  if (what == CURL_POLL_OUT || what == CURL_POLL_INOUT) {
    watch.waits.Spawn(multi.AwaitSocket(watch.socket.get(), socket, CURL_CSELECT_OUT));
  }
  return 0;
}

int Multi::OnTimer(CURLM* /*multi*/, long milliseconds, void* self) {
  Multi& multi = *static_cast<Multi*>(self);
  multi.timer_.Cancel();
  if (milliseconds >= 0) multi.timer_.Spawn(multi.AwaitTimer(milliseconds));
  return 0;
}

Task<> Multi::AwaitSocket(Pollable* watched, curl_socket_t socket, int event) {
  while (true) {
    if (event == CURL_CSELECT_IN) {
      co_await watched->Readable();
    } else {
      co_await watched->Writable();
    }
    events_.emplace_back(socket, event);
    has_events_.NotifyAll();
    co_await handled_events_.Wait();
  }
}

Task<> Multi::AwaitTimer(long milliseconds) {
  if (milliseconds > 0) co_await Sleep(std::chrono::milliseconds(milliseconds));
  events_.emplace_back(CURL_SOCKET_TIMEOUT, 0);
  has_events_.NotifyAll();
}

Task<> Multi::Drive() {
  while (true) {
    if (events_.empty()) {
      co_await has_events_.Wait();
    } else {
      co_await Yield();
    }
    int count = 0;
    for (const auto& [socket, event] : std::exchange(events_, {})) {
      curl_multi_socket_action(multi_, socket, event, &count);
    }
    while (const CURLMsg* const message = curl_multi_info_read(multi_, &count)) {
      Progress* progress = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &progress);
      progress->result = message->data.result;
      progress->changed.NotifyAll();
    }
    handled_events_.NotifyAll();
  }
}

}  // namespace sandboxd::http
