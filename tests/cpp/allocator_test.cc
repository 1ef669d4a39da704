#include "doppio/device/cpu/host.h"
#include "support.h"

namespace doppio {
namespace {

class Allocator : public testing::Test {
 protected:
  void TearDown() override {
    allocator.empty_cache();
    EXPECT_EQ(room, kRoom);
  }

  static constexpr int64_t kRoom = 16 * kMiB;
  int64_t room = kRoom;
  CachingAllocator allocator{
      {"test", kKiB, [this](int64_t bytes) { return bytes > room ? nullptr : (room -= bytes, cpu::map_pages(bytes)); },
       [this](void* memory, int64_t bytes) {
         room += bytes;
         cpu::unmap_pages(memory, bytes);
       }},
      kRoom};
};

TEST_F(Allocator, AFailedAllocationFreesTheCacheAndTriesAgain) {
  allocator.free(allocator.allocate(6 * kMiB));
  Block large = allocator.allocate(12 * kMiB);
  EXPECT_EQ(allocator.stats().cached_bytes, 0);
  EXPECT_THROW(allocator.allocate(12 * kMiB), OutOfMemory);
  allocator.free(std::move(large));
}

TEST_F(Allocator, ABlockIsNeverTooSmallOrMuchTooLarge) {
  for (int64_t bytes = 64 * kKiB; bytes < 8 * kMiB; bytes += bytes / 37) {
    Block block = allocator.allocate(bytes);
    EXPECT_GE(block.bytes, bytes);
    EXPECT_LE(block.bytes, bytes + bytes / 16);
    allocator.free(std::move(block));
  }
}

TEST_F(Allocator, OnlyTheStreamThatUsesABlockGetsItBeforeTheWorkEnds) {
  if (!gpus_are_simulated()) GTEST_SKIP() << "needs streams that run late";
  const Stream stream = Stream::create(Device::cuda());
  Block block = allocator.allocate(kMiB, stream);
  std::byte* const memory = block.data;
  for (int i = 0; i < 10; ++i) stream.copy_bytes(memory, memory + 1, 1);
  block.uses.add(stream.mark());
  allocator.free(std::move(block));

  Block other = allocator.allocate(kMiB, Stream::default_for(Device::cuda()));
  Block same = allocator.allocate(kMiB, stream);
  EXPECT_NE(other.data, memory);
  EXPECT_EQ(same.data, memory);
  allocator.free(std::move(other));
  allocator.free(std::move(same));
}

}  // namespace
}  // namespace doppio
