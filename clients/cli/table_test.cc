#include "clients/cli/table.h"

#include "gtest/gtest.h"

namespace sandboxd::cli {
namespace {

TEST(FormatTable, AlignsByCharactersAndMarksEmptyCells) {
  EXPECT_EQ(FormatTable({{"NAME", "N"}, {"é", "1"}, {"", "22"}}), "NAME  N\né     1\n-     22\n");
}

TEST(FormatTable, KeepsACellFromDrivingTheTerminal) {
  EXPECT_EQ(FormatTable({{"a\n\x1b[2J"}}), "a\\x0a\\x1b[2J\n");
}

}  // namespace
}  // namespace sandboxd::cli
