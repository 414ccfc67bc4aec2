#include "integration_tests/harness/environment.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace sandboxd::test {

namespace fs = std::filesystem;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::chrono::seconds Scaled(std::chrono::seconds duration) {
  const std::string factor = Variable("SANDBOXD_TEST_TIME_FACTOR");
  return factor.empty() ? duration : duration * std::stoi(factor);
}

bool WaitUntil(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + Scaled(limit);
  std::chrono::milliseconds pause(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
    pause = std::min(pause * 2, std::chrono::milliseconds(100));
  }
  return true;
}

fs::path BuiltProgram(std::string_view path) {
  const bool in_runfiles = !fs::exists("bazel-bin");
  return fs::weakly_canonical(fs::current_path() / (in_runfiles ? "" : "bazel-bin") / path);
}

fs::path DaemonProgram() {
  const std::string named = Variable("SANDBOXD_TEST_DAEMON");
  return named.empty() ? BuiltProgram("daemon/sandboxd") : fs::absolute(named);
}

std::string ReadHostFile(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

bool WriteHostFile(const fs::path& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  return file.good();
}

TempDir::TempDir() {
  // Not TEST_TMPDIR: its path is too long for a socket, and other users cannot reach it.
  std::string name = "/tmp/sandboxd-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    std::perror("cannot make a folder in /tmp");
    std::abort();
  }
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code error;
  fs::remove_all(path_, error);
  EXPECT_FALSE(error) << "cannot remove " << path_ << ": " << error.message();
}

Missing NeedRoot() {
  if (geteuid() == 0) return std::nullopt;
  return "root, to set up";
}

Missing NeedProgram(std::string_view name) {
  const fs::path path = fs::path("/usr/bin") / name;
  if (access(path.c_str(), X_OK) == 0) return std::nullopt;
  return path.string();
}

}  // namespace sandboxd::test
