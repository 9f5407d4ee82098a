"""Takes one ONNX node to every opset. ONNX Runtime on the source gives the right answer."""

import numpy as np
import onnx
import onnx.reference
from onnx import helper, numpy_helper

from harness import assert_same, convert, run, session

LAST_RUNNABLE_OPSET = 26
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def check_step(
    folder,
    op,
    version,
    lowest,
    operands,
    attributes=None,
    *,
    fed=1,
    outputs=1,
    dynamic=False,
    reference=False,
    highest=LAST_RUNNABLE_OPSET,
):
    """Spells `op` as opset `version` does, and checks it at the opsets `lowest` to `highest`.

    The first `fed` operands are inputs, the others constants, and None omits one. `dynamic` makes
    the first operand's sizes symbols. `reference` takes the right answer from onnx.reference, for
    what ONNX Runtime cannot run.
    """
    attributes = attributes or {}
    names = [f"x{i}" if operand is not None else "" for i, operand in enumerate(operands)]
    named = [(name, operand) for name, operand in zip(names, operands, strict=True) if name]
    feeds = {name: operand for name, operand in named if name in names[:fed]}
    shapes = {name: list(operand.shape) for name, operand in feeds.items()}
    if dynamic:
        shapes["x0"] = [f"size{axis}" for axis in range(operands[0].ndim)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        "source",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(operand.dtype), shapes[name]
            )
            for name, operand in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(operand, name) for name, operand in named if name not in feeds],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", version)], ir_version=10
    )
    oracle = (
        onnx.reference.ReferenceEvaluator(model)
        if reference
        else session(model.SerializeToString())
    )
    want = oracle.run(None, feeds)

    # The checker wants the outputs declared.
    for declared, result in zip(model.graph.output, want, strict=True):
        dtype = helper.np_dtype_to_tensor_dtype(result.dtype)
        declared.type.CopyFrom(helper.make_tensor_type_proto(dtype, [None] * result.ndim))
    source = folder / "source.onnx"
    onnx.save(model, source)
    for opset in range(lowest, highest + 1):
        assert_same(
            run(convert(source, folder / f"{opset}.onnx", opset), opset, list(feeds.values())), want
        )
