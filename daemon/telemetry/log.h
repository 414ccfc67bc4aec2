// The daemon's log: one line for each call of Log, on stderr. Safe on any thread, and never blocks:
// while stderr is stalled, lines are dropped and counted.

#ifndef DAEMON_TELEMETRY_LOG_H_
#define DAEMON_TELEMETRY_LOG_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace sandboxd {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };
enum class LogFormat : uint8_t { kText, kJson };

// The value may be any bytes: it is escaped, and cut if it is long.
struct LogField {
  std::string_view key;
  std::string_view value;
};

// Call once, before other threads start. Until then nothing is logged.
void StartLogging(LogLevel level, LogFormat format);

void SetLogLevel(LogLevel level);

// Waits, for a second at most, until the lines so far have been written.
void FlushLog();

// `message` is a constant, so that it can be searched for; whatever varies goes in `fields`.
void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields = {});

}  // namespace sandboxd

#endif  // DAEMON_TELEMETRY_LOG_H_
