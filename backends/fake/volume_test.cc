#include "backends/fake/volume.h"

#include <cstdint>
#include <memory>

#include "backends/fake/trees.h"
#include "base/async/task_group.h"
#include "gtest/gtest.h"

namespace sandboxd::fake {
namespace {

// Moves can nest directories far deeper than any path, or the stack, reaches.
class DeepVolumeTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(volume_->MakeDirectories("deep", 0755).ok());
    for (int depth = 0; depth < 100'000; ++depth) {
      ASSERT_TRUE(volume_->MakeDirectories("next", 0755).ok());
      ASSERT_TRUE(volume_->Rename(At("deep"), At("next/d")).ok());
      ASSERT_TRUE(volume_->Rename(At("next"), At("deep")).ok());
    }
  }

  Place At(const char* path) { return volume_->Resolve(path, {}).value(); }

  Quota quota_{UINT64_MAX, "full"};
  std::unique_ptr<Volume> volume_ = std::make_unique<Volume>(quota_);
};

TEST_F(DeepVolumeTest, CanBeRemoved) {
  EXPECT_EQ(RunLoopUntilDone(RemoveTree(*volume_, At("deep"))), absl::OkStatus());
  EXPECT_EQ(quota_.used(), 0);
}

TEST_F(DeepVolumeTest, CanBeDestroyed) {
  EXPECT_GT(quota_.used(), 0);
  volume_.reset();
  EXPECT_EQ(quota_.used(), 0);
}

}  // namespace
}  // namespace sandboxd::fake
