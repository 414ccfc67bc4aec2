#ifndef CLIENTS_CLI_COPY_PROGRESS_H_
#define CLIENTS_CLI_COPY_PROGRESS_H_

#include <chrono>
#include <cstdint>

namespace sandboxd::cli {

// Shows on stderr how far a transfer is, if that is a terminal and the transfer takes a while.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Adds a percentage.
  void set_total(uint64_t bytes) { total_ = bytes; }

  void Hide() { enabled_ = false; }
  void Add(uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void Draw();

  bool enabled_;
  bool drawn_ = false;
  uint64_t done_ = 0;
  uint64_t total_ = 0;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_ + std::chrono::milliseconds(500);
};

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_COPY_PROGRESS_H_
