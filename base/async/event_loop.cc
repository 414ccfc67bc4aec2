#include "base/async/event_loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cerrno>
#include <coroutine>
#include <utility>

#include "base/async/task_tag.h"

namespace sandboxd {
namespace {

namespace asio = boost::asio;

// Never destroyed, since other threads may post until the process exits.
asio::io_context& Context() {
  static auto* const context = new asio::io_context(/*concurrency_hint=*/1);
  return *context;
}

// Awaits the call of a handler, which does nothing if the awaiting task is gone by then.
class Completion {
 public:
  auto Handler() const {
    return [weak = std::weak_ptr(task_)](auto&&...) {
      if (const auto task = weak.lock()) task->Resume();
    };
  }

  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> handle) { *task_ = SuspendedTask(handle); }
  void await_resume() const {}

 private:
  std::shared_ptr<SuspendedTask> task_ = std::make_shared<SuspendedTask>();
};

Task<> Await(asio::posix::stream_descriptor& stream, asio::posix::descriptor_base::wait_type type) {
  Completion ready;
  stream.async_wait(type, ready.Handler());
  co_await ready;
}

}  // namespace

void EventLoop::Run() {
  const auto keep_running = asio::make_work_guard(Context());
  Context().restart();
  Context().run();
}

// Posted, so that it also holds if Run has not begun.
void EventLoop::Stop() {
  Post([] { Context().stop(); });
}

void EventLoop::Post(std::function<void()> work) { asio::post(Context(), std::move(work)); }

Task<> Sleep(std::chrono::nanoseconds duration) {
  asio::steady_timer timer(Context(), duration);
  Completion expired;
  timer.async_wait(expired.Handler());
  co_await expired;
}

Task<> Yield() {
  Completion turn;
  asio::post(Context(), turn.Handler());
  co_await turn;
}

struct Pollable::Descriptor {
  asio::posix::stream_descriptor stream{Context()};
};

std::unique_ptr<Pollable> Pollable::Adopt(UniqueFd fd) {
  auto descriptor = std::make_unique<Descriptor>();
  boost::system::error_code error;
  if (!descriptor->stream.assign(fd.get(), error)) {
    static_cast<void>(fd.Release());
    if (!descriptor->stream.native_non_blocking(true, error)) {
      return std::unique_ptr<Pollable>(new Pollable(std::move(descriptor)));
    }
  }
  descriptor.reset();
  errno = error.value();
  return nullptr;
}

Pollable::Pollable(std::unique_ptr<Descriptor> descriptor) : descriptor_(std::move(descriptor)) {}

// Asio leaves it to close() to unregister a descriptor, which does not happen while a forked child
// has a copy. Releasing unregisters it for certain.
Pollable::~Pollable() { const UniqueFd fd(descriptor_->stream.release()); }

int Pollable::fd() const { return descriptor_->stream.native_handle(); }

Task<> Pollable::Readable() {
  return Await(descriptor_->stream, asio::posix::descriptor_base::wait_read);
}

Task<> Pollable::Writable() {
  return Await(descriptor_->stream, asio::posix::descriptor_base::wait_write);
}

}  // namespace sandboxd
