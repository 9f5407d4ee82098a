// The schema changes that leave the meaning of a node alone. They add dtypes, or attributes and
// inputs whose defaults keep the old behaviour; legalizing refuses a node that uses what an older
// version lacks.

#include "rules/onnx/families.h"

namespace opsmith {

void RegisterCompatibleChanges(OnnxSteps& steps) {
  steps.Compatible("Cast Gemm Greater Less MatMul PRelu", 9);
  steps.Compatible("Conv Equal LpPool MaxUnpool NonMaxSuppression", 11);
  steps.Compatible("Clip Max Min ReduceMax ReduceMin", 12);
  steps.Compatible(
      "Abs Add ArgMax ArgMin Cast Ceil Clip Concat DepthToSpace Div Dropout Equal Erf Exp Expand "
      "Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN Less Log "
      "Loop MatMul Max Mean MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss "
      "NonZero Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax "
      "ReduceMean ReduceMin ReduceProd ReduceSumSquare Relu Reshape ScatterElements ScatterND "
      "Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth Sqrt Sub Sum Tanh Tile "
      "Transpose",
      13);
  steps.Compatible("Add CumSum Div Identity Mul Relu Sub", 14);
  steps.Compatible("Pow", 15);
  steps.Compatible("GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan Where", 16);
  steps.Compatible("OptionalHasElement", 18);
  steps.Compatible("Cast CastLike Equal Identity If Loop Reshape Scan Shape Size", 19);
  steps.Compatible("ConstantOfShape IsInf IsNaN", 20);
  steps.Compatible(
      "Cast CastLike ConstantOfShape Flatten Identity If Loop Pad Reshape Scan Shape Size Squeeze "
      "Transpose Unsqueeze",
      21);
  steps.Compatible(
      "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det "
      "Dropout Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid "
      "HardSwish InstanceNormalization LSTM LpNormalization MaxRoiPool MaxUnpool Mish Multinomial "
      "NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
      "RoiAlign Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu",
      22);
  steps.Compatible("SplitToSequence TopK", 24);
  for (const int version : {23, 24, 25}) {
    steps.Compatible(
        "Cast CastLike ConstantOfShape Flatten Identity If Loop Pad Reshape Scan Shape Size "
        "Squeeze Transpose Unsqueeze",
        version);
  }
  steps.Compatible("Range", 27);
}

}  // namespace opsmith
