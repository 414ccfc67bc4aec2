// The real guest as an engine starts it: with arguments, and no descriptors of ours.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include "backends/guest/client/guest_fixture.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/socket_channel.h"
#include "backends/system/files.h"
#include "backends/system/random.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

// A run of the guest's program, with one socket as its stdin and stdout.
class GuestRun {
 public:
  explicit GuestRun(std::vector<std::string> argv) : stdio_(*MakeSocketPair()) {
    std::vector<char*> pointers;
    pointers.reserve(argv.size() + 1);
    for (std::string& argument : argv) pointers.push_back(argument.data());
    pointers.push_back(nullptr);
    pid_ = fork();
    if (pid_ == 0) {
      dup2(stdio_.theirs.get(), STDIN_FILENO);
      dup2(stdio_.theirs.get(), STDOUT_FILENO);
      execv(pointers[0], pointers.data());
      _exit(127);
    }
    stdio_.theirs.Reset();
  }
  GuestRun(const GuestRun&) = delete;
  GuestRun& operator=(const GuestRun&) = delete;
  ~GuestRun() {
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) Wait();
  }

  std::unique_ptr<Channel> Stdio() { return *MakeSocketChannel(std::move(stdio_.ours)); }

  int Wait() {
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return WEXITSTATUS(status);
  }

 private:
  SocketPair stdio_;
  pid_t pid_;
};

class GuestSetupTest : public GuestFixture {
 protected:
  void SetUp() override {
    ASSERT_TRUE(WriteProgram(program_, GuestProgram()).ok());
    config_.workspace = directory_ + "/made/workspace";
  }

  GuestRun& Run(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), program_);
    return runs_.emplace_back(std::move(arguments));
  }

  std::unique_ptr<Box> ByRelay() {
    return std::make_unique<TestBox>(
        [this] { return Run({"relay", "--socket", socket_}).Stdio(); });
  }

  static bool Answers(const absl::StatusOr<std::unique_ptr<GuestSandbox>>& sandbox) {
    return sandbox.ok() && Await((*sandbox)->files().Stat({"."}, false)).ok();
  }

  std::string program_ = directory_ + "/guest";
  std::string socket_ = "@" + RandomHex(32);
  std::list<GuestRun> runs_;
};

TEST_F(GuestSetupTest, StdioBringsTheConfigAndARelayRedials) {
  GuestRun& guest = Run({"serve", "--stdio", "--socket", socket_});
  auto first =
      Await(ConfigureGuest(std::make_unique<TestBox>([&] { return guest.Stdio(); }), config_, ""));
  ASSERT_TRUE(Answers(first));
  const Placement placement = (*first)->placement();
  EXPECT_EQ(placement.working_directory, config_.workspace);
  first->reset();
  EXPECT_TRUE(Answers(RejoinGuest(ByRelay(), placement)));
}

TEST_F(GuestSetupTest, OnlyTheFirstSetupCounts) {
  Run({"serve", "--socket", socket_});
  ASSERT_TRUE(Answers(Await(ConfigureGuest(ByRelay(), config_, ""))));
  GuestConfig other = config_;
  other.workspace = directory_;
  const auto repeated = Await(ConfigureGuest(ByRelay(), other, ""));
  ASSERT_TRUE(Answers(repeated));
  EXPECT_EQ((*repeated)->placement().working_directory, config_.workspace);

  other.key = std::string(kGuestKeyBytes, '0');
  const std::string opening = std::string(kSetupMagic) + Encode(Encode(other));
  const std::array<std::string_view, 3> dial = {opening, kDialMagic, other.key};
  const std::unique_ptr<Channel> stranger = Run({"relay", "--socket", socket_}).Stdio();
  ASSERT_TRUE(Await(stranger->Write(dial)));
  char byte = 0;
  EXPECT_EQ(Await(stranger->Read({&byte, 1})), 0U);
}

TEST_F(GuestSetupTest, ARestartedBoxEndsWhenItIsRedialled) {
  GuestRun& guest = Run({"serve", "--stdio", "--socket", socket_});
  const std::array<std::string_view, 2> proof = {kDialMagic, config_.key};
  const std::unique_ptr<Channel> channel = guest.Stdio();
  ASSERT_TRUE(Await(channel->Write(proof)));
  EXPECT_EQ(guest.Wait(), 1);
}

TEST_F(GuestSetupTest, AWorkspaceThatCannotBeMadeIsNamed) {
  Run({"serve", "--socket", socket_});
  config_.workspace = program_ + "/workspace";
  const auto sandbox = Await(ConfigureGuest(ByRelay(), config_, ""));
  EXPECT_EQ(ReasonOf(sandbox.status()), Reason::kNotADirectory) << sandbox.status();
}

TEST_F(GuestSetupTest, InstallCopiesTheProgram) {
  ASSERT_EQ(Run({"install", directory_ + "/copy"}).Wait(), 0);
  EXPECT_TRUE(*ReadSmallFile(AT_FDCWD, directory_ + "/copy") == GuestProgram());
  program_ = directory_ + "/copy";
  EXPECT_EQ(Run({"relay", "--stdio"}).Wait(), 1);
}

}  // namespace
}  // namespace sandboxd
