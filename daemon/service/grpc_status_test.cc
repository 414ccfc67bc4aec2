#include "daemon/service/grpc_status.h"

#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "daemon/testing/fixtures.h"
#include "sandboxd/rpc/v1/status.pb.h"
#include "sandboxd/v1/errors.pb.h"

namespace sandboxd {
namespace {

// The name of each reason's code, by the reason's name.
using Codes = std::map<std::string, std::string>;

std::vector<std::vector<std::string>> WordsByLine(const char* file, const char* separators) {
  const std::string text = ContentsOf(file);
  std::vector<std::vector<std::string>> lines;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    lines.push_back(absl::StrSplit(line, absl::ByAnyChar(separators), absl::SkipEmpty()));
  }
  return lines;
}

Codes CodesInCore() {
  Codes codes;
  for (int number = 0; number <= UINT8_MAX; ++number) {
    const auto reason = static_cast<Reason>(number);
    if (CodeOf(reason) == absl::StatusCode::kUnknown) continue;
    const GrpcError error = ToGrpcError(Error(reason, "x"));
    codes[error.reason] = absl::StatusCodeToString(error.code);
  }
  return codes;
}

TEST(ReasonsTest, CoreAndTheProtoGiveEachNumberTheSameName) {
  int count = 0;
  for (const auto& words : WordsByLine("daemon/core/reason.h", " ,")) {
    if (words.size() != 3 || words[1] != "=") continue;
    std::string name = "ERROR_REASON";
    for (const char letter : words[0].substr(1)) {
      if (absl::ascii_isupper(letter)) name += '_';
      name += absl::ascii_toupper(letter);
    }
    EXPECT_EQ(v1::ErrorReason_Name(std::stoi(words[2])), name);
    ++count;
  }
  EXPECT_EQ(count, v1::ErrorReason_descriptor()->value_count() - 1);
}

TEST(ReasonsTest, TheProtosCommentsHaveCoresCodes) {
  Codes codes;
  std::string comment;
  for (const auto& words : WordsByLine("proto/sandboxd/v1/errors.proto", " .")) {
    if (words.size() < 2) continue;
    std::string_view name = words[0];
    if (name == "//" && comment.empty()) comment = words[1];
    if (absl::ConsumePrefix(&name, "ERROR_REASON_"))
      codes[std::string(name)] = std::exchange(comment, "");
  }
  codes.erase("UNSPECIFIED");
  EXPECT_EQ(codes, CodesInCore());
}

TEST(ReasonsTest, TheManualHasCoresCodes) {
  Codes codes;
  for (const auto& words : WordsByLine("docs/errors.md", " `")) {
    if (words.size() > 4 && words[0] == "|" && words[1] == absl::AsciiStrToUpper(words[1])) {
      codes[words[1]] = words[3];
    }
  }
  EXPECT_EQ(codes, CodesInCore());
}

TEST(GrpcStatusTest, AnErrorWithNoReasonIsInternal) {
  const GrpcError error = ToGrpcError(absl::NotFoundError("x"));
  EXPECT_EQ(error.code, absl::StatusCode::kInternal);
  rpc::v1::Status details;
  rpc::v1::ErrorInfo info;
  ASSERT_TRUE(details.ParseFromString(error.details));
  ASSERT_TRUE(info.ParseFromString(details.details(0).value()));
  EXPECT_EQ(info.reason(), "INTERNAL");
  EXPECT_EQ(info.domain(), "sandboxd");
}

TEST(GrpcStatusTest, AnyMessageFitsInTheTrailersWithBothEnds) {
  std::string message = "start\xFF";
  for (int i = 0; i < 10'000; ++i) message += "\u65E5";
  const GrpcError error = ToGrpcError(Error(Reason::kFileNotFound, message, "end"));
  EXPECT_TRUE(IsUtf8(error.message));
  EXPECT_THAT(error.message,
              testing::AllOf(testing::StartsWith("start\\xff"), testing::EndsWith("end")));
  EXPECT_LT((3 * error.message.size()) + (error.details.size() * 4 / 3), 7500);
}

TEST(GrpcErrorTest, ALongMessageLosesItsMiddle) {
  const std::string start(750, 'a');
  const std::string end(750, 'z');
  EXPECT_EQ(ToGrpcError(Error(Reason::kInternal, start, end)).message, start + end);
  EXPECT_EQ(ToGrpcError(Error(Reason::kInternal, start, "m", end)).message, start + "..." + end);
}

}  // namespace
}  // namespace sandboxd
