#include "integration_tests/bench/steps.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "absl/time/clock.h"
#include "base/status_macros.h"

namespace sandboxd::bench {
namespace {

std::atomic<bool>& Interrupted() {
  static constinit std::atomic<bool> interrupted = false;
  return interrupted;
}

}  // namespace

void CatchInterrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(number, [](int) { Interrupted() = true; });
  }
}

absl::Status CheckInterrupt() {
  return Interrupted() ? absl::CancelledError("interrupted") : absl::OkStatus();
}

absl::Status Time(const Step& step, std::vector<double>& milliseconds) {
  RETURN_IF_ERROR(CheckInterrupt());
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(step());
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  milliseconds.push_back(taken.count());
  return absl::OkStatus();
}

absl::Status Rest(absl::Duration time) {
  const absl::Time end = absl::Now() + time;
  while (absl::Now() < end && !Interrupted()) {
    absl::SleepFor(std::min(end - absl::Now(), absl::Milliseconds(250)));
  }
  return CheckInterrupt();
}

absl::Status InParallel(size_t count, const std::function<absl::Status(size_t)>& step,
                        size_t threads) {
  std::atomic<size_t> next = 0;
  std::vector<absl::Status> results(threads);
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (absl::Status& result : results) {
    workers.emplace_back([&] {
      for (size_t number = 0; result.ok() && (number = next++) < count;) result = step(number);
      if (!result.ok()) next = count;
    });
  }
  for (std::thread& worker : workers) worker.join();
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace sandboxd::bench
