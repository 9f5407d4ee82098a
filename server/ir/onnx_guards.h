#pragma once

namespace onnx {
class OpSchema;
}

namespace opsmith {

// Makes the schema's inference reject the operands on which libonnx would divide by zero, or
// allocate without bound.
void GuardInference(onnx::OpSchema& schema);

}  // namespace opsmith
