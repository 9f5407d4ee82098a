import numpy as np
import pytest
import torch

from harness import ROOT, arrays, assert_same, convert, opsmith, refusal, run
from native import block, node, typed, write

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 0, 4), (0, 0, 4), (2, 3, 0)])
def test_reshape_keeps_zeros_below_14(tmp_path, shape):
    sizes = [node("aten::sym_size", ["x", axis], name) for axis, name in enumerate("abc")]
    nodes = [*sizes, node("aten::view", ["x", ["c", "a", "b"]], "y")]
    source = write(tmp_path, [typed("x", "float32", "p", "q", "r")], nodes, "y")
    x = RNG.standard_normal(shape).astype(np.float32)
    for opset in (11, 13, 14):
        assert_same(
            run(convert(source, tmp_path / "out.onnx", opset), opset, [x]),
            [x.reshape(shape[2], *shape[:2])],
        )


@pytest.mark.parametrize("opset", [9, 11, 13, 18, 26])
def test_example(tmp_path, opset):
    x = torch.randn(5, 2)
    first, second = (
        torch.tensor([[1, -1], [0.5, 2], [-2, 0]]),
        torch.tensor([[1.0, 0], [0, 1], [1, -1]]),
    )
    want = (torch.nn.functional.gelu(x @ first.T) @ second * 0.5).softmax(1)
    assert_same(
        run(convert(ROOT / "examples/mlp.txtpb", tmp_path / "out.onnx", opset), opset, arrays(x)),
        arrays(want),
    )


@pytest.mark.parametrize("opset", [11, 13, 18, 26])
def test_loop_with_a_branch_inside(tmp_path, opset):
    grow = block([], [node("aten::add", ["state", "x"], "grown", alpha=2)], "grown")
    body = block(
        [typed("i", "int64"), typed("go", "bool"), typed("state", "float32", "n")],
        [
            node("Less", ["i", 2], "early"),
            node("If", ["early"], "next", then_branch=grow, else_branch=block([], [], "state")),
            node("ReduceSum", ["next", [0]], "total", keepdims=0),
        ],
        "go next total",
    )
    inputs = [typed("x", "float32", "n"), typed("count", "int64")]
    source = write(
        tmp_path,
        inputs,
        [node("Loop", ["count", True, "x"], "last totals", body=body)],
        "last totals",
    )
    x = np.array([1, 2, 3], np.float32)
    got = run(convert(source, tmp_path / "out.onnx", opset), opset, [x, np.array(3)])
    assert_same(got, [x * 5, np.array([18, 30, 30], np.float32)])


def test_loop_state_may_grow(tmp_path):
    inputs = [typed("i", "int64"), typed("go", "bool"), typed("state", "float32", "k")]
    body = block(inputs, [node("Concat", ["state", "x"], "longer", axis=0)], "go longer")
    source = write(
        tmp_path, [typed("x", "float32", 2)], [node("Loop", [3, True, "x"], "y", body=body)], "y"
    )
    x = np.array([1, 2], np.float32)
    assert_same(run(convert(source, tmp_path / "out.onnx", 13), 13, [x]), [np.tile(x, 4)])


def test_long_chain_of_symbolic_slices(tmp_path):
    slices = [node("aten::slice", [f"v{i}", 0, 1, -1], f"v{i + 1}") for i in range(16)]
    source = write(
        tmp_path,
        [typed("v0", "float32", "n")],
        [*slices, node("aten::ones_like", ["v16"], "y")],
        "y",
    )
    output = convert(source, tmp_path / "out.onnx", 13)
    for size in (0, 31, 40):
        assert_same(
            run(output, 13, [np.zeros(size, np.float32)]), [np.ones(max(size - 32, 0), np.float32)]
        )


def test_write_through_a_view(tmp_path):
    nodes = [
        node("Neg", ["x"], "y"),
        node("aten::select", ["y", 0, -1], "row"),
        node("aten::mul_", ["row", 3], ""),
    ]
    source = write(tmp_path, [typed("x", "float32", 2, 2)], nodes, "y")
    got = run(convert(source, tmp_path / "out.onnx", 11), 11, [np.ones((2, 2), np.float32)])
    assert_same(got, [np.array([[-1, -1], [-3, -3]], np.float32)])


def test_aliasing_that_cannot_be_decided_is_refused_only_if_it_matters(tmp_path):
    inputs = [typed("x", "float32", 2, 2)]
    nodes = [
        node("Neg", ["x"], "y"),
        node("aten::reshape", ["y", [4]], "flat"),
        node("aten::relu_", ["flat"], ""),
    ]
    assert "UNDECIDABLE_ALIASING" in refusal(write(tmp_path, inputs, nodes, "y"))
    output = convert(write(tmp_path, inputs, nodes, "flat"), tmp_path / "out.onnx", 13)
    assert_same(
        run(output, 13, [np.array([[1, -2], [3, -4]], np.float32)]),
        [np.array([0, 2, 0, 4], np.float32)],
    )


PASSES = block([], [], "x")
MISSPELLED = block([], [node("Reluu", ["x"], "r")], "r")
WRITES_OUTSIDE = block([], [node("aten::zero_", ["x"], "zeros")], "zeros")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Reul", ["x"], "y")], "nearest names are Relu"),
        ([node("aten::sofmax", ["x", 0], "y")], "nearest names are softmax"),
        (
            [node("atem::relu", ["x"], "y")],
            "domain 'atem' is not registered; the nearest names are aten",
        ),
        ([node("aten::add.Tensro", ["x", "x"], "y")], "aten::add.Tensor"),
        ([node("aten::softmax", ["x"], "y")], "do not fit aten::softmax.int(Tensor self, int dim"),
        (
            [node("Relu", ["xx"], "y")],
            "'xx' is not defined before it is used; the nearest names are x",
        ),
        ([node("Relu", ["x"], "x")], "'x' is defined twice"),
        ([node("Softmax", ["x"], "y", axes=1)], "no attribute 'axes'; the nearest names are axis"),
        ([node("Add", ["x", np.array([1])], "y")], "one dtype, not float32 and int64"),
        ([node("aten::add", ["x", np.ones(5, np.float32)], "y")], "[2,3] and [5] do not broadcast"),
        ([node("Gelu", ["x"], "y")], "ONNX added it in 20"),
        ([node("aten::layer_norm", ["x", [4]], "y")], "has the shape [2,3], not [2,4]"),
        ([node("aten::narrow", ["x", 0, 1, 5], "y")], "leaves the axis"),
        ([node("aten::glu", ["x"], "y")], "split sizes and the axis differ"),
        ([node("aten::index", ["x", ["x"]], "y")], "indices are float32"),
        ([node("aten::split", ["x", -1], "y")], "positive size"),
        ([node("aten::add_", [np.array([1]), 0.5], "y")], "cannot be written to a tensor of int64"),
        ([node("If", ["x"], "y", then_branch=PASSES, else_branch=PASSES)], "must be one bool"),
        ([node("If", [True], "y", then_branch=MISSPELLED, else_branch=PASSES)], "onnx::Reluu"),
        (
            [node("If", [True], "y", then_branch=WRITES_OUTSIDE, else_branch=WRITES_OUTSIDE)],
            "writes to a tensor from outside",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, nodes, message):
    assert message in refusal(write(tmp_path, [typed("x", "float32", 2, 3)], nodes, "y"))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("float32", "Float32 ").replace("  ", "\t"),
    ],
)
def test_text_as_editors_save_it(tmp_path, save):
    clean = ROOT / "examples/mlp.txtpb"
    (tmp_path / "saved").write_bytes(save(clean.read_text()).encode())
    saved = convert(tmp_path / "saved", tmp_path / "saved.onnx", 13)
    assert saved.read_bytes() == convert(clean, tmp_path / "clean.onnx", 13).read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("\n", "\r", "CR alone"), (": ", ":\u00a0", "no-break spaces")]
)
def test_invisible_mistakes_are_named(tmp_path, old, new, cause):
    graph, rule = tmp_path / "graph", tmp_path / "rule"
    clean = (ROOT / "examples/mlp.txtpb").read_text()
    graph.write_bytes(clean.replace(old, new).encode())
    assert cause in refusal(graph)
    graph.write_text(clean)
    text = '# A rule\n<domain: "a", opset_import: ["": 18]> f (x) => (y) { y = Neg(x) }'
    rule.write_bytes(text.replace(old, new).encode())
    assert cause in refusal(graph, 18, "--rules", rule)


def test_names_stay_text_on_a_terminal(tmp_path):
    hostile = node("aten::no\x1b[2Jsuch", ["x"], "y") | {"scope": "a\nb\x9b"}
    done = opsmith("convert", write(tmp_path, [typed("x", "float32")], [hostile], "y"))
    assert "no\\x1b[2Jsuch" in done.stderr
    assert "a\\x0ab\\xc2\\x9b" in done.stderr


def test_blockers_come_in_the_order_of_the_model(tmp_path):
    ops = ["aten::linalg_eig", "secret::layer", "aten::missing"]
    nodes = [node(op, [f"v{i}"], f"v{i + 1}") for i, op in enumerate(ops)]
    message = refusal(write(tmp_path, [typed("v0", "float32", 2, 2)], nodes, "v3"))
    assert sorted(ops, key=message.index) == ops
