#include "daemon/telemetry/log.h"

#include <atomic>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "base/text.h"
#include "nlohmann/json.hpp"
#include "spdlog/async.h"
#include "spdlog/sinks/base_sink.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace sandboxd {
namespace {

constexpr size_t kQueuedLines = 2048;
constexpr size_t kMaxValueBytes = 2048;
constexpr const char* kTextPattern = "%Y-%m-%dT%H:%M:%S.%eZ %l %v";
constexpr const char* kJsonPattern = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})";

// Tells when a flush has made its way through the queue.
class FlushWitness : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  void Await(absl::Duration timeout) {
    const absl::MutexLock lock(lock_);
    lock_.AwaitWithTimeout(absl::Condition(&flushed_), timeout);
    flushed_ = false;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& /*line*/) override {}
  void flush_() override {
    const absl::MutexLock lock(lock_);
    flushed_ = true;
  }

  absl::Mutex lock_;
  bool flushed_ = false;
};

struct Logger {
  LogFormat format;
  std::shared_ptr<spdlog::details::thread_pool> queue;
  std::shared_ptr<FlushWitness> witness;
  std::shared_ptr<spdlog::logger> lines;
  std::atomic<size_t> reported_drops = 0;
};

// Never destroyed: that would wait for a thread which a stalled stderr can hold for ever.
Logger* logger = nullptr;

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

std::string AsText(std::string_view message, std::initializer_list<LogField> fields) {
  std::string line(message);
  for (const auto& [key, value] : fields) {
    const std::string text = Printable(
        absl::StrReplaceAll(value.substr(0, kMaxValueBytes), {{"\\", "\\\\"}, {"\"", "\\\""}}));
    const std::string_view quote =
        text.empty() || text.find_first_of(" =\\") != std::string::npos ? "\"" : "";
    absl::StrAppend(&line, " ", key, "=", quote, text, quote);
  }
  return line;
}

// Without the braces, which the pattern has.
std::string AsJsonMembers(std::string_view message, std::initializer_list<LogField> fields) {
  nlohmann::ordered_json object = {{"message", message}};
  for (const auto& [key, value] : fields) object[key] = ToUtf8(value.substr(0, kMaxValueBytes));
  const std::string text = object.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.substr(1, text.size() - 2);
}

void Enqueue(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  const auto render = logger->format == LogFormat::kJson ? AsJsonMembers : AsText;
  logger->lines->log(ToSpdlog(level), spdlog::string_view_t(render(message, fields)));
}

void ReportDrops() {
  const size_t drops = logger->queue->overrun_counter();
  if (drops == logger->reported_drops || logger->queue->queue_size() > kQueuedLines / 2) return;
  const std::string count = absl::StrCat(drops - logger->reported_drops.exchange(drops));
  Enqueue(LogLevel::kError, "log lines were dropped while stderr was stalled", {{"count", count}});
}

}  // namespace

void StartLogging(LogLevel level, LogFormat format) {
  logger = new Logger{.format = format,
                      .queue = std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1),
                      .witness = std::make_shared<FlushWitness>()};
  logger->lines = std::make_shared<spdlog::async_logger>(
      "sandboxd",
      spdlog::sinks_init_list{std::make_shared<spdlog::sinks::stderr_sink_st>(), logger->witness},
      logger->queue, spdlog::async_overflow_policy::overrun_oldest);
  logger->lines->set_level(ToSpdlog(level));
  logger->lines->set_pattern(format == LogFormat::kJson ? kJsonPattern : kTextPattern,
                             spdlog::pattern_time_type::utc);
  // A failure to write to stderr has nowhere to be reported.
  logger->lines->set_error_handler([](const std::string& /*error*/) {});
}

void SetLogLevel(LogLevel level) {
  if (logger != nullptr) logger->lines->set_level(ToSpdlog(level));
}

void FlushLog() {
  if (logger == nullptr) return;
  logger->lines->flush();
  logger->witness->Await(absl::Seconds(1));
}

void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  if (logger == nullptr || !logger->lines->should_log(ToSpdlog(level))) return;
  ReportDrops();
  Enqueue(level, message, fields);
}

}  // namespace sandboxd
