#include "rules/caveats.h"

#include <utility>

#include "absl/strings/str_split.h"

namespace opsmith {
namespace {

constexpr std::pair<std::string_view, std::string_view> kLimits[] = {
    {"fmod remainder floor_divide", "on floats, from opset 10"},
    {"div", "with rounding_mode='floor' on floats, from opset 10"},
    {"argsort kthvalue median mode msort nanmedian nanquantile quantile sort topk unique_dim "
     "_unique2",
     "along a dynamic size, from opset 10"},
    {"bincount embedding_bag histc index_add index_put index_reduce put scatter scatter_add "
     "scatter_reduce",
     "with a dynamic number of updates, from opset 9, or 10 if they accumulate"},
    {"index masked_select nonzero nonzero_numpy pdist unique_consecutive",
     "with masks of dynamic size, from opset 9"},
    {"addbmm addmm addmv baddbmm bilinear bmm dot einsum linear matmul mm mv tensordot vdot",
     "on integers, from opset 9"},
    {"cond", "with branches of different shapes, from opset 11"},
    {"avg_pool1d avg_pool2d avg_pool3d conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
     "conv_transpose3d convolution",
     "floats only"},
    {"max_pool1d max_pool2d max_pool3d", "floats and bytes only"},
    {"upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_trilinear3d",
     "floats only"},
    {"_upsample_bicubic2d_aa _upsample_bilinear2d_aa",
     "floats only; with dynamic sizes, from opset 18"},
    {"batch_norm instance_norm native_batch_norm _native_batch_norm_legit",
     "not while it updates running statistics"},
    {"alpha_dropout dropout feature_alpha_dropout feature_dropout gru lstm native_dropout rnn_relu "
     "rnn_tanh rrelu scaled_dot_product_attention",
     "no dropout or noise in training mode"},
    {"as_strided as_strided_scatter", "within a contiguous tensor"},
    {"view", "to another dtype, between integers of one width only"},
    {"linalg_matrix_norm linalg_norm", "no matrix norms of order 2, -2 or 'nuc'"},
    {"roi_align", "aligned and with an adaptive sampling ratio, from opset 16"},
    {"nms", "no float64 boxes"},
    {"randint randint_like", "over at most 2^53 numbers"},
};

}  // namespace

std::string_view CaveatsOf(const Target& target) {
  for (const auto& [names, limits] : kLimits) {
    for (const std::string_view name : absl::StrSplit(names, ' ')) {
      if (name == target.name) return limits;
    }
  }
  return "";
}

}  // namespace opsmith
