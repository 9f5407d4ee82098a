import numpy as np
import pytest
import torch

from harness import assert_same, convert, export, run
from native import block, node, typed, write
from steps import LAST_RUNNABLE_OPSET, RNG, check_step, ints, normal

X = normal(3, 4, 5)
SPECIAL = np.array([[1, np.inf, 2, -np.inf, 3], [0, 1e30, 1e30, np.nan, 1]], np.float32)
TIES = RNG.integers(0, 3, (4, 6)).astype(np.float32)
REPEATED = RNG.integers(-4, 4, (2, 9, 5))
ROWS = RNG.integers(-3, 3, (11, 2))
HUGE = RNG.integers(-(2**63), 2**63 - 1, (2, 7))
DYNAMIC = {"dynamic": True}
REFERENCE = {"reference": True}


def scalars(dtype, *values):
    return [np.array(value, dtype) for value in values]


# The operator, its spelling, the lowest target, operands, attributes, and options of the check.
STEPS = [
    ("GatherND", 13, 7, [X, ROWS], {}, {"fed": 2} | DYNAMIC),
    ("GatherND", 13, 7, [X, RNG.integers(-4, 4, (3, 2, 1))], {"batch_dims": 1}, DYNAMIC),
    ("ScatterND", 13, 7, [X, ints([2, -1], [0, 1], [-2, 0]), X[:, 0]], {}, {"fed": 3}),
    ("ScatterND", 16, 7, [X, ROWS, normal(11, 5)], {"reduction": b"mul"}, {"fed": 3} | DYNAMIC),
    ("ScatterND", 18, 7, [X, ROWS, normal(11, 5)], {"reduction": b"min"}, {}),
    (
        "ScatterElements",
        18,
        7,
        [X, REPEATED, normal(2, 9, 5)],
        {"axis": -2, "reduction": b"add"},
        {"fed": 3},
    ),
    (
        "ScatterElements",
        16,
        7,
        [HUGE[0] // 8, ints(1, -6, 3, 1), HUGE[1, :4] // 8],
        {"reduction": b"add"},
        REFERENCE,
    ),
    (
        "TensorScatter",
        24,
        7,
        [X, normal(3, 2, 5), ints(3, 0, 6)],
        {"mode": b"circular"},
        {"fed": 3} | REFERENCE,
    ),
    ("TensorScatter", 24, 7, [X, normal(3, 2, 5)], {}, DYNAMIC),
    (
        "OneHot",
        11,
        7,
        [ints([-5, -4, -1], [0, 3, 4]), ints(4), SPECIAL[0, :2]],
        {"axis": -2},
        {"fed": 3},
    ),
    ("OneHot", 9, 7, [ints(0, 3, 4), ints(4), X[0, 0, :2]], {}, DYNAMIC),
    ("Compress", 11, 7, [X, np.array([True, False, True])], {"axis": -1}, {"fed": 2}),
    ("Compress", 9, 7, [X, np.array([False, False])], {}, {"fed": 2}),
    ("Flatten", 13, 7, [HUGE.reshape(2, 7, 1)], {"axis": 2}, DYNAMIC),
    ("NonZero", 13, 7, [TIES], {}, {}),
    ("EyeLike", 22, 7, [TIES], {"k": -1, "dtype": 7}, DYNAMIC),
    ("ReverseSequence", 10, 7, [X, ints(3, 1, 2, 3)], {}, {"fed": 2}),
    ("ReverseSequence", 10, 7, [X, ints(4, 1, 2)], {"batch_axis": 0, "time_axis": 1}, DYNAMIC),
    ("CumSum", 14, 7, [SPECIAL, np.array(1)], {}, {}),
    ("CumSum", 14, 7, [X, np.array(-2)], {"exclusive": 1, "reverse": 1}, DYNAMIC),
    ("CumSum", 14, 7, [X[:, :0], np.array(1)], {"exclusive": 1}, DYNAMIC),
    ("CumSum", 14, 7, [HUGE // 8, np.array(1, np.int32)], {"reverse": 1}, {}),
    ("CumProd", 26, 7, [SPECIAL, np.array(1)], {}, {}),
    ("ArgMax", 13, 7, [TIES], {"axis": -1, "select_last_index": 1, "keepdims": 0}, DYNAMIC),
    ("ArgMin", 13, 7, [TIES], {"select_last_index": 1}, {}),
    ("TopK", 11, 7, [TIES, ints(4)], {"largest": 0}, {"outputs": 2}),
    ("TopK", 11, 7, [TIES.astype(np.int32), ints(0)], {"axis": -2}, {"outputs": 2}),
    ("TopK", 11, 7, [np.hstack([HUGE, HUGE ^ 1, HUGE]), ints(17)], {}, {"outputs": 2}),
    ("Less", 13, 7, [np.vstack([HUGE ^ 1, ~HUGE]), np.vstack([HUGE, HUGE])], {}, {"fed": 2}),
    ("TopK", 9, 7, [TIES], {"k": 2, "axis": 0}, {"outputs": 2}),
    ("ReduceMax", 20, 7, [TIES > 1, ints(0)], {}, {}),
    ("Range", 11, 7, scalars(np.float32, 1, 4.2, 0.5), {}, {"fed": 3}),
    ("Range", 11, 7, scalars(np.int32, 10, 3, -3), {}, {"fed": 2}),
    ("Range", 11, 7, scalars(np.int64, 10, 3, 1), {}, {}),
    ("BitwiseXor", 18, 7, [HUGE, HUGE[0, ::-1]], {}, {"fed": 2}),
    ("BitwiseAnd", 18, 7, [HUGE.astype(np.int8), HUGE[1].astype(np.int8)], {}, DYNAMIC),
    ("BitwiseOr", 18, 7, [HUGE.astype(np.uint64), HUGE[1].astype(np.uint64)], {}, {"fed": 2}),
    (
        "BitShift",
        11,
        7,
        [HUGE.astype(np.uint64), np.array([0, 1, 5, 31, 32, 62, 63], np.uint64)],
        {"direction": b"RIGHT"},
        {},
    ),
    (
        "BitShift",
        11,
        7,
        [HUGE.astype(np.uint8), np.arange(7, dtype=np.uint8)],
        {"direction": b"LEFT"},
        {"fed": 2},
    ),
]


@pytest.mark.parametrize(
    ("op", "version", "lowest", "operands", "attributes", "options"),
    STEPS,
    ids=[step[0] for step in STEPS],
)
def test_step(tmp_path, op, version, lowest, operands, attributes, options):
    check_step(tmp_path, op, version, lowest, operands, attributes, **options)


def check_graph(source, lowest, cases):
    for opset in range(lowest, LAST_RUNNABLE_OPSET + 1):
        model = convert(source, source.parent / f"{opset}.onnx", opset)
        for inputs, want in cases:
            assert_same(run(model, opset, inputs), want)


def test_scatter_adds_any_number_of_updates(tmp_path):
    inputs = [typed("x", "float32", 4), typed("i", "int64", "n"), typed("u", "float32", "n")]
    scatter = node("ScatterElements", ["x", "i", "u"], "y", reduction=b"add")
    cases = []
    for count, spread in [(0, 1), (1, 4), (33, 1), (100, 4)]:
        x, indices, updates = normal(4), RNG.integers(0, spread, count), normal(count)
        want = x.copy()
        np.add.at(want, indices, updates)
        cases.append(([x, indices, updates], [want]))
    check_graph(write(tmp_path, inputs, [scatter], "y"), 10, cases)


def running_sum(size):
    return block(
        [typed("total", "float32", size), typed("row", "float32", size)],
        [node("Add", ["total", "row"], "next"), node("Neg", ["next"], "item")],
        "next item",
    )


def test_scan_with_negative_axes_and_directions(tmp_path):
    scan = node(
        "Scan",
        ["start", "x"],
        "last all",
        body=running_sum(4),
        num_scan_inputs=1,
        scan_input_axes=[-1],
        scan_output_axes=[-1],
        scan_input_directions=[1],
        scan_output_directions=[1],
    )
    inputs = [typed("start", "float32", 4), typed("x", "float32", 4, "n")]
    start, x = normal(4), normal(4, 5)
    totals = (start[:, None] + x[:, ::-1].cumsum(1))[:, ::-1]
    source = write(tmp_path, inputs, [scan], "last all")
    check_graph(source, 7, [([start, x], [totals[:, 0], -totals])])


def test_scan_over_a_batch(tmp_path):
    scan = node("Scan", [None, "start", "x"], "last all", body=running_sum(5), num_scan_inputs=1)
    inputs = [typed("start", "float32", 3, 5), typed("x", "float32", 3, 4, 5)]
    start = normal(3, 5)
    totals = start[:, None] + X.cumsum(1)
    source = write(tmp_path, inputs, [scan], "last all", 8)
    check_graph(source, 7, [([start, X], [totals[:, -1], -totals])])


def test_loop_without_states(tmp_path):
    body = block(
        [typed("i", "int64"), typed("goes_on", "bool")],
        [node("Gather", ["x", "i"], "row")],
        "goes_on row",
    )
    loop = node("Loop", ["count", None], "rows", body=body)
    inputs = [typed("x", "float32", 3, 4, 5), typed("count", "int64")]
    check_graph(write(tmp_path, inputs, [loop], "rows"), 7, [([X, np.array(2)], [X[:2]])])


@pytest.mark.parametrize("diagonal", [2**63 - 1, -(2**63)])
def test_diagonal_at_the_end_of_the_integers(tmp_path, diagonal):
    x = normal(3, 4)
    source = export(tmp_path, lambda x: x.tril(diagonal), (torch.from_numpy(x),))
    assert_same(run(convert(source, tmp_path / "out", 11), 11, [x]), [x * (diagonal > 0)])
