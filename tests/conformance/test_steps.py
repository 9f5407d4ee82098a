import numpy as np
import pytest

from steps import RNG, check_step, ints, normal

X = normal(2, 3, 4, 5)

# The opset of the spelling, the lowest target, the operator, its inputs after X, and attributes.
STEPS = [
    (11, 7, "Softmax", [], {"axis": 1}),
    (13, 7, "Softmax", [], {"axis": 1}),
    (13, 7, "LogSoftmax", [], {"axis": -2}),
    (9, 7, "Hardmax", [], {"axis": 2}),
    (11, 7, "ReduceSum", [], {"axes": [-1, 0], "keepdims": 0}),
    (18, 7, "ReduceMax", [ints(-2)], {}),
    (18, 7, "ReduceMean", [], {}),
    (18, 7, "ReduceMin", [], {"noop_with_empty_axes": 1}),
    (11, 7, "Unsqueeze", [], {"axes": [-1, 0]}),
    (13, 7, "Unsqueeze", [ints(-2)], {}),
    (13, 7, "ArgMax", [], {"axis": -1}),
    (13, 7, "Flatten", [], {"axis": -1}),
    (9, 7, "Slice", [], {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}),
    (13, 7, "Slice", [ints(-1, 0), ints(-99, 9), ints(-1, 2), ints(-2, 3)], {}),
    (9, 7, "Pad", [], {"pads": [0, 0, 1, 2, 0, 0, 0, 1], "value": 1.5}),
    (19, 11, "Pad", [ints(2, 1), None, ints(-1)], {"mode": b"wrap"}),
    (18, 7, "Pad", [ints(1, 2), np.array(0.1, np.float32), ints(2)], {}),
    (9, 7, "Clip", [], {"min": -0.5}),
    (13, 7, "Clip", [None, np.array(0.5, np.float32)], {}),
    (13, 7, "Max", [X[0, 0, 0]], {}),
    (13, 7, "Expand", [ints(2, 1, 1, 1, 1)], {}),
    (13, 7, "Gather", [ints(-1, 0)], {"axis": -2}),
    (13, 7, "GatherElements", [RNG.integers(-4, 4, (2, 3, 2, 5))], {"axis": 2}),
    (15, 7, "Shape", [], {"start": -3, "end": -1}),
    (15, 7, "Pow", [np.array(2)], {}),
    (14, 9, "Trilu", [np.array(1)], {"upper": 0}),
    (17, 7, "LayerNormalization", [X[0, 0], X[1, 1]], {"axis": 2}),
    (20, 9, "Gelu", [], {}),
    (
        22,
        7,
        "MaxPool",
        [],
        {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    ),
    (
        22,
        7,
        "AveragePool",
        [],
        {
            "kernel_shape": [3, 3],
            "strides": [2, 2],
            "pads": [1, 1, 1, 1],
            "ceil_mode": 1,
            "count_include_pad": 1,
        },
    ),
    (7, 7, "BatchNormalization", [np.abs(X[0, :, 0, i]) for i in range(4)], {}),
    (9, 9, "Scatter", [RNG.integers(0, 5, (2, 3, 4, 1)), X[..., :1] * 2], {"axis": 3}),
    (18, 7, "Split", [], {"axis": -1, "num_outputs": 2}),
    (11, 7, "Split", [], {"axis": 1, "split": [1, 2]}),
]


@pytest.mark.parametrize(
    ("version", "lowest", "op", "operands", "attributes"),
    STEPS,
    ids=[f"{s[2]}-{s[0]}" for s in STEPS],
)
def test_step(tmp_path, version, lowest, op, operands, attributes):
    check_step(
        tmp_path, op, version, lowest, [X, *operands], attributes, outputs=2 if op == "Split" else 1
    )


@pytest.mark.parametrize("axes", [ints(2, 0), ints(-2, 0)])
def test_squeeze_of_unsorted_axes(tmp_path, axes):
    check_step(tmp_path, "Squeeze", 13, 7, [X[:1, :, :1], axes])
