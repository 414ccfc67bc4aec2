#include "backends/guest/program/output_log.h"

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <string>

#include "base/async/task_group.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

constexpr Retention kSmall = {.tail_bytes = 8, .lead_bytes = 4, .history_bytes = 12};

class OutputLogTest : public testing::Test {
 protected:
  uint64_t kept_ = 0;
  OutputLog log_{OutputStream::kStdout, kept_, kSmall};
};

TEST_F(OutputLogTest, WithNoReaderKeepsTheTailAndCountsTheRest) {
  log_.Append("0123456789abcdef");
  EXPECT_TRUE(log_.HasRoom());
  EXPECT_EQ(kept_, 8);
  const auto [output, bytes] = OutputLog::Reader(log_, 3).Take();
  EXPECT_EQ(bytes.view, "89abcdef");
  EXPECT_EQ(output.offset, 8);
  EXPECT_EQ(output.dropped_bytes, 5);
}

TEST_F(OutputLogTest, TheSlowestReaderHoldsTheWriterAndLosesNothing) {
  OutputLog::Reader slow(log_, 0);
  OutputLog::Reader fast(log_, 0);
  log_.Append("0123456789abcdef");
  fast.Take();
  log_.Shed(0);
  EXPECT_FALSE(log_.HasRoom());
  EXPECT_EQ(slow.Take().second.view, "0123456789abcdef");
  EXPECT_TRUE(log_.HasRoom());
}

TEST_F(OutputLogTest, ALostReaderCanComeBackForWhatWasInFlight) {
  std::optional<OutputLog::Reader> reader(std::in_place, log_, 0);
  log_.Append("0123456789");
  reader->Take();
  reader.reset();
  log_.Append("abcdefgh");
  EXPECT_FALSE(log_.HasRoom());
  reader.emplace(log_, 1);
  EXPECT_EQ(reader->Take().second.view, "123456789abcdefgh");
  EXPECT_TRUE(log_.HasRoom());
}

TEST_F(OutputLogTest, AReaderThatIsBackBeforeItIsMissedHoldsNoSecondPlace) {
  std::optional<OutputLog::Reader> gone(std::in_place, log_, 0);
  log_.Append("012");
  gone->Take();
  OutputLog::Reader back(log_, 2);
  gone.reset();
  log_.Append("3456789abcdef");
  back.Take();
  EXPECT_TRUE(log_.HasRoom());
}

TEST_F(OutputLogTest, AReaderBesideItDoesNotReleaseALostOnesPlace) {
  std::optional<OutputLog::Reader> lost(std::in_place, log_, 0);
  log_.Append("012");
  lost->Take();
  OutputLog::Reader other(log_, 0);
  lost.reset();
  log_.Append("3456789abcdef");
  other.Take();
  EXPECT_FALSE(log_.HasRoom());
}

TEST_F(OutputLogTest, AReaderFurtherOnDoesNotReleaseALostOnesPlace) {
  {
    const OutputLog::Reader lost(log_, 0);
  }
  log_.Append("0123456789");
  const OutputLog::Reader other(log_, 10);
  EXPECT_FALSE(log_.HasRoom());
}

TEST_F(OutputLogTest, SheddingKeepsWhatMayBeInFlight) {
  OutputLog::Reader reader(log_, 0);
  log_.Append("0123456789");
  reader.Take();
  log_.Shed(3);
  EXPECT_EQ(OutputLog::Reader(log_, 0).Take().second.view, "789");
}

TEST_F(OutputLogTest, VisitorsDoNotProlongALostReadersPlace) {
  Retention brief = kSmall;
  brief.hold = std::chrono::milliseconds(50);
  OutputLog log(OutputStream::kStdout, kept_, brief);
  {
    const OutputLog::Reader lost(log, 0);
  }
  log.Append("0123456789");
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!log.HasRoom() && std::chrono::steady_clock::now() < give_up) {
    const OutputLog::Reader visitor(log, 10);
  }
  EXPECT_TRUE(log.HasRoom());
}

TEST_F(OutputLogTest, ALostReadersPlaceIsGivenUpInTime) {
  Retention brief = kSmall;
  brief.hold = std::chrono::milliseconds(5);
  OutputLog log(OutputStream::kStdout, kept_, brief);
  {
    const OutputLog::Reader lost(log, 0);
  }
  log.Append("0123456789");
  ASSERT_TRUE(RunLoopUntilDone(WithTimeout(std::chrono::minutes(1), log.AwaitRoom())));
  log.Trim();
  EXPECT_EQ(kept_, 8);
}

TEST(OutputBufferTest, AgreesWithAString) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    OutputBuffer buffer;
    std::string model;
    std::vector<std::pair<uint64_t, LentBytes>> loans;
    const auto somewhere = [&] {
      return buffer.begin() + random() % (buffer.end() - buffer.begin() + 1);
    };
    for (int step = 0; step < 60; ++step) {
      std::string piece(random() % (size_t{2} << (random() % (seed + 1))), '\0');
      for (char& byte : piece) byte = static_cast<char>(random());
      const std::span<char> room = buffer.Room();
      const size_t placed = random() % 2 == 0 ? piece.copy(room.data(), room.size()) : 0;
      buffer.Append({room.data(), placed});
      buffer.Append(piece.substr(placed));
      model += piece;
      if (random() % 4 == 0) buffer.DropBefore(random() % 4 == 0 ? buffer.end() : somewhere());
      ASSERT_EQ(buffer.end(), model.size());
      const uint64_t offset = somewhere();
      loans.emplace_back(offset, buffer.Lend(offset));
      ASSERT_EQ(loans.back().second.view.empty(), offset == model.size());
    }
    // What is lent stays as it is, whatever has been dropped since.
    for (const auto& [offset, bytes] : loans) {
      ASSERT_TRUE(bytes.view == model.substr(offset, bytes.view.size())) << seed << " " << offset;
    }
  }
}

// Clients that read, are lost and come back at or before their place, beside a writer.
class RandomLog : public testing::TestWithParam<int> {
 protected:
  struct Client {
    std::optional<OutputLog::Reader> reader;
    std::optional<uint64_t> place;  // Empty until it first attaches.
    uint64_t safe_from = 0;         // What was kept when it attached.
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  uint64_t begin() const { return written_.size() - kept_; }
  static uint64_t Back(uint64_t offset, uint64_t by) { return offset - std::min(offset, by); }

  void Write() {
    std::string piece(Below(15 * unit_), static_cast<char>(random_()));
    for (size_t i = 0; i < piece.size(); i += 7) piece[i] = static_cast<char>(random_());
    log_.Append(piece);
    written_ += piece;
    TrimModel();
  }

  void Attach(Client& client) {
    TrimModel();
    client.place = Back(client.place.value_or(written_.size()), Below(60 * unit_));
    client.reader.emplace(log_, *client.place);
    client.safe_from = begin();
  }

  void Read(Client& client) {
    ASSERT_EQ(client.reader->AtEnd(), client.place == written_.size());
    const auto [output, bytes] = client.reader->Take();
    // It misses only what was gone before it came, and is told how much.
    ASSERT_EQ(output.offset, std::max(*client.place, client.safe_from));
    ASSERT_EQ(output.dropped_bytes, output.offset - *client.place);
    ASSERT_EQ(bytes.view.empty(), output.offset == written_.size());
    ASSERT_TRUE(bytes.view == std::string_view(written_).substr(output.offset, bytes.view.size()));
    client.place = output.offset + bytes.view.size();
  }

  void Shed() {
    const uint64_t history = Below(10 * unit_);
    log_.Shed(history);
    const std::optional<uint64_t> place = clients_[0].place;
    model_begin_ = std::max(model_begin_, place ? Back(*place, history) : written_.size());
  }

  void TrimModel() {
    const uint64_t needed = Back(clients_[0].place.value_or(UINT64_MAX), retention_.history_bytes);
    model_begin_ =
        std::max(model_begin_, std::min(needed, Back(written_.size(), retention_.tail_bytes)));
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  // From within the small string to across blocks.
  const uint64_t unit_ = std::array{1, 100, 5000}[GetParam() % 3];
  const Retention retention_ = {50 * unit_, 20 * unit_, 30 * unit_, std::chrono::hours(1)};
  uint64_t kept_ = 0;
  OutputLog log_{OutputStream::kStdout, kept_, retention_};
  std::array<Client, 3> clients_;
  std::string written_;
  uint64_t model_begin_ = 0;  // Holds while there is only the first client.
};

TEST_P(RandomLog, GivesEachByteAtItsOffsetAndCountsWhatIsDropped) {
  const bool is_alone = GetParam() % 2 == 0;
  for (int step = 0; step < 300 && !HasFailure(); ++step) {
    Client& client = clients_[is_alone ? 0 : Below(clients_.size())];
    const uint64_t action = step < 15 ? 0 : Below(16);
    if (action < 7) {
      Write();
    } else if (action == 7) {
      Shed();
    } else if (!client.reader) {
      if (action < 11) Attach(client);
    } else if (action < 10) {
      client.reader.reset();
    } else {
      Read(client);
    }
    ASSERT_EQ(log_.size(), written_.size());
    const uint64_t behind = written_.size() - client.place.value_or(written_.size());
    const bool is_held = behind >= (client.reader ? retention_.lead_bytes : retention_.tail_bytes);
    if (is_alone) {
      ASSERT_EQ(begin(), model_begin_) << "step " << step;
      ASSERT_EQ(log_.HasRoom(), !is_held) << "step " << step;
    } else if (client.reader && is_held) {
      ASSERT_FALSE(log_.HasRoom()) << "step " << step;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomLog, testing::Range(0, 36));

}  // namespace
}  // namespace sandboxd
