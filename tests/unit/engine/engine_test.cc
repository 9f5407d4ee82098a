#include "engine/engine.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "base/parallel.h"

namespace opsmith {
namespace {

TEST(Engine, GivesTheSameBytesOnAnyThread) {
  const MappedFile file(TEST_DATA "/torch-2.14.1/attention.pt2");
  std::vector<std::string> models(16);
  ParallelFor(models.size(), 4, [&](size_t i) {
    models[i] = Convert(SourceFile{file.bytes()}, {}).value().model.ToString();
  });
  EXPECT_THAT(models, testing::Each(models.front()));
}

TEST(Engine, DamageIsRefusedOrHarmless) {
  const MappedFile file(TEST_DATA "/torch-2.14.1/views.pt2");
  const std::string intact = Convert(SourceFile{file.bytes()}, {}).value().model.ToString();
  for (size_t i = 0; i < file.bytes().size(); i += 7) {
    std::string damaged(file.bytes());
    damaged[i] ^= 0x10;
    const absl::StatusOr<Conversion> conversion = Convert(SourceFile{damaged}, {});
    ASSERT_TRUE(conversion.ok() ? conversion->model.ToString() == intact
                                : !absl::IsInternal(conversion.status()))
        << i;
    ASSERT_TRUE(
        absl::IsInvalidArgument(Convert(SourceFile{file.bytes().substr(0, i)}, {}).status()))
        << i;
  }
}

}  // namespace
}  // namespace opsmith
