"""Sizes and constants that are known ahead, where libonnx or NumPy would tell them wrongly."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from harness import assert_same, convert, refusal, session
from steps import normal

FIRST_ROW = "<int64[1] zero = {0}, int64[1] one = {1}>"
RESIZED = "(float[1, 1, 10, 10] x) => (float[?, ?, ?, ?] y, int64[4] size) <float[4] s = {%s}> {"
RESIZED += ' y = Resize<mode = "linear">(x, "", s) size = Shape(y) }'
TRANSPOSED = "(float[1, 1, 8] x, float[1, 1, 3] w) => (int64[?] size) {"
TRANSPOSED += " y = ConvTranspose<%s>(x, w) size = Shape(y) }"
GRAPHS = {
    "Einsum broadcasts": f"""(float[1, 3] a, float[2, 3] b) => (float[?, 3] y, int64[2] size)
        {FIRST_ROW} {{
            s = Einsum<equation = "ij,ij->ij">(a, b)
            y = Slice(s, zero, one)
            size = Shape(s)
        }}""",
    "Resize shrinks in float32": RESIZED % "1, 1, 0.7, 0.9",
    "Resize grows in float32": RESIZED % "1, 1, 1.3, 1.9",
    "PRelu's slope enlarges": """(float[2, 1] x, float[3] slope) => (int64[2] size) {
        y = PRelu(x, slope) size = Shape(y) }""",
    "Clip's bound has an axis": """(float x, float[1] low) => (float y) { y = Clip(x, low) }""",
    "SAME has output_padding": TRANSPOSED
    % 'strides = [2], auto_pad = "SAME_UPPER", output_padding = [1]',
    "output_shape is below the input's": TRANSPOSED % "output_shape = [7]",
}


def saved(folder, graph, opset, functions=""):
    imports = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{imports} net {graph} {functions}")
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


def converted(source, opset, inputs, *flags):
    output = convert(source, source.with_name("out.onnx"), opset, *flags)
    runner = session(output)
    return runner.run(None, {i.name: x for i, x in zip(runner.get_inputs(), inputs, strict=True)})


@pytest.mark.parametrize("flags", [(), ("--simplify",)])
@pytest.mark.parametrize("name", GRAPHS)
def test_size(tmp_path, name, flags):
    source = saved(tmp_path, GRAPHS[name], 13)
    runner = session(source)
    feeds = {each.name: normal(*each.shape) for each in runner.get_inputs()}
    for opset in (11 if "SAME" in name else 10, 12, 13, 19):
        assert_same(converted(source, opset, feeds.values(), *flags), runner.run(None, feeds))


def test_empty_list_of_axes_to_squeeze(tmp_path):
    graph = (
        "(float[1, 3] x) => (int64[?] size) <int64[0] a = {}> { y = Squeeze(x, a) size = Shape(y) }"
    )
    source, x = saved(tmp_path, graph, 13), normal(1, 3)
    assert_same(converted(source, 13, [x], "--simplify"), session(source).run(None, {"x": x}))


@pytest.mark.parametrize("columns", [2, 3])
def test_constants_broadcast_along_an_axis_in_opset_6(tmp_path, columns):
    a = np.arange(2 * columns, dtype=np.float32).reshape(2, columns)
    graph = f"""() => (float[2, {columns}] y)
        <float[2, {columns}] a = {{{", ".join(map(str, a.flat))}}}, float[2] b = {{10, 20}}>
        {{ y = Add<broadcast = 1, axis = 0>(a, b) }}"""
    got = converted(saved(tmp_path, graph, 6), 9, [], "--simplify")
    assert_same(got, [a + np.float32([[10], [20]])])


def test_constant_of_a_type_that_passes_through(tmp_path):
    weights = ", ".join(["0.3"] * 600)
    graph = f"""() => (float[600] y) <float[600] w = {{{weights}}}, float s = {{0.1}}>
        {{ q = QuantizeLinear<output_dtype = 22>(w, s) y = DequantizeLinear(q, s) }}"""
    source = saved(tmp_path, graph, 21)
    assert_same(converted(source, 21, [], "--simplify"), session(source).run(None, {}))
    assert "converts from opset 21" in refusal(source, 19)


def test_function_has_its_own_sizes_and_domains(tmp_path):
    graph = """(float[a, 4] p, float[b, 4] q) => (int64[2] y, int64[2] z, int64[2] label) {
        y = local.f(p) z = local.f(q) label = local.g(y) }"""
    head = '<domain: "local", opset_import: ["": 17, "com.microsoft": 1, "ai.onnx.ml": 2]>'
    functions = f"""{head} f (x) => (y) <float[n, 4] t> {{ t = com.microsoft.Gelu(x) y = Shape(t) }}
        {head} g (x) => (y) {{
            y = ai.onnx.ml.LabelEncoder<keys_int64s = [2], values_int64s = [7]>(x) }}"""
    got = converted(
        saved(tmp_path, graph, 17, functions), 17, [normal(2, 4), normal(5, 4)], "--simplify"
    )
    assert [each.tolist() for each in got] == [[2, 4], [5, 4], [7, -1]]


def test_equal_sequences_stay_apart_below_opset_14(tmp_path):
    graph = """(float[2] x) => (seq(float[2]) a, seq(float[2]) b) {
        a = SequenceConstruct(x, x) b = SequenceConstruct(x, x) }"""
    x = normal(2)
    a, b = converted(saved(tmp_path, graph, 13), 13, [x], "--simplify")
    assert_same(a + b, [x] * 4)


@pytest.mark.parametrize("placeholder", ["?", "*", "-1", "None"])
def test_placeholder_is_no_name(tmp_path, placeholder):
    source = saved(tmp_path, "(float[a, b] x) => (float[?, ?] y) { y = Trilu(x) }", 17)
    model = onnx.load(source)
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = placeholder
    onnx.save(model, source)
    x = normal(3, 1)
    assert_same(converted(source, 11, [x]), [np.triu(x)])


@pytest.mark.parametrize(
    ("dtype", "extremes"), [("bool", [0, 1]), ("int8", [-128, 127]), ("uint8", [0, 255])]
)
def test_extremes_of_nothing(tmp_path, dtype, extremes):
    graph = f"""({dtype}[n] x) => ({dtype}[1] low, {dtype}[1] high) {{
        low = ReduceMax(x) high = ReduceMin(x) }}"""
    model = convert(saved(tmp_path, graph, 20), tmp_path / "out.onnx", 11)
    # ONNX Runtime gives 0 for any integer dtype.
    got = ReferenceEvaluator(str(model)).run(None, {"x": np.zeros(0, dtype)})
    assert_same(got, list(np.array(extremes, dtype)[:, None]))


@pytest.mark.parametrize(
    ("opset", "shape", "node"),
    [
        (18, "22, 11", 'Resize<keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes)'),
        (18, "4, 4", 'Resize<axes: ints = []>(x, "", scales)'),
        (18, "n, n", 'Resize<axes: ints = []>(x, "", scales)'),
        (11, "1, 4", "Squeeze<axes: ints = []>(x)"),
    ],
)
def test_rare_attribute(tmp_path, opset, shape, node):
    graph = f"""(float[{shape}] x) => (int64[?] size)
        <int64[2] sizes = {{13, 13}}, float[2] scales = {{2, 2}}>
        {{ y = {node} size = Shape(y) }}"""
    source = saved(tmp_path, graph, opset)
    x = normal(*map(int, shape.replace("n", "4").split(",")))
    for target in {11, opset}:
        assert_same(
            converted(source, target, [x], "--simplify"), session(source).run(None, {"x": x})
        )
