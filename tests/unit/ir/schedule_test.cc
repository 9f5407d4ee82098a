#include "ir/schedule.h"

#include "ir/verify.h"
#include "tests/unit/support.h"

namespace opsmith {
namespace {

using ScheduleTest = BuilderTest;
using testing::ElementsAre;

TEST_F(ScheduleTest, OrderComesFromTheGraphAndDeadNodesGo) {
  const Value x = Input({2});
  const Value second = Op("Cos", {x});
  Op("Tan", {x});
  const Value first = Op("Sin", {x});
  EXPECT_THAT(OpsOf(Returning({first + second})), ElementsAre("Sin", "Cos", "Add"));
}

TEST_F(ScheduleTest, KeepsWhatOnlyABranchUses) {
  const Value outer = Op("Sin", {Input({2})});
  Block* branch = builder.InBlock([&] { return Values{-outer}; });
  Block* other = builder.InBlock([&] { return Values{outer}; });
  const Value result =
      Op("If", {Input({}, DType::kBool)}, {{"then_branch", branch}, {"else_branch", other}});
  EXPECT_THAT(OpsOf(Returning({result})), ElementsAre("Sin", "Neg", "If"));
}

TEST_F(ScheduleTest, VerifierCatchesALeakFromABlockAndAForeignVersion) {
  const Value x = Input({2});
  const Graph fine = Returning({Op("Relu", {x})});
  EXPECT_NO_THROW(Verify(fine, 14));
  EXPECT_THROW(Verify(fine, 13), std::logic_error);
  const Block* inner = builder.InBlock([&] { return Values{-x}; });
  EXPECT_THROW(Verify(Returning(inner->outputs), kPinnedOpset), std::logic_error);
}

}  // namespace
}  // namespace opsmith
