"""ONNX files as sources: what is kept, and what is refused."""

import numpy as np
import onnx
import onnx.parser
import onnx.reference
import pytest
from onnx import helper, numpy_helper

from harness import assert_same, convert, op_types, opsmith, refusal, run, session
from steps import normal


def parse(text, opset, ir=8, imports=""):
    return onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: ["": {opset}{imports}]> {text}'
    )


def save(folder, model, **options):
    onnx.save(model, folder / "source.onnx", **options)
    return folder / "source.onnx"


def check(folder, model, inputs, opsets, want=None):
    source = save(folder, model)
    if want is None:
        runner = session(source)
        want = runner.run(
            None, {i.name: x for i, x in zip(runner.get_inputs(), inputs, strict=True)}
        )
    for opset in opsets:
        assert_same(run(convert(source, folder / f"{opset}.onnx", opset), opset, inputs), want)
    return source


def weighted():
    model = parse(
        "net (float[n, 300] x) => (float[n, 200] y) { h = MatMul(x, w) \n y = Add(h, b) }", 13
    )
    model.graph.initializer.append(numpy_helper.from_array(normal(300, 200), "w"))
    model.graph.initializer.append(
        helper.make_tensor("b", onnx.TensorProto.FLOAT, [1, 200], normal(200).tolist())
    )
    return model


def test_names_documentation_and_redundant_nodes_are_kept(tmp_path):
    model = parse(
        """net (float[batch, 4] x) => (float[batch, 4] y)
        <float[1] one = {1}, float[1] unit = {1}> {
            [copy] a = Identity(x)
            [scale] b = Mul(a, one)
            [again] c = Mul(a, unit)
            [join] d = Add(b, c)
            [norm] y = Softmax<axis = 0>(d)
        }""",
        17,
    )
    model.doc_string, model.graph.doc_string, model.graph.node[1].doc_string = (
        "model",
        "graph",
        "node",
    )
    model.graph.input[0].doc_string = "input"
    helper.set_model_props(model, {"author": "a test"})
    source = check(tmp_path, model, [normal(3, 4)], [11, 17, 21])

    assert "opset 17," in opsmith("convert", source, "-o", tmp_path / "own.onnx").stdout
    own, old = onnx.load(tmp_path / "own.onnx"), onnx.load(tmp_path / "11.onnx")
    describe = lambda node: (node.name, node.op_type, node.input, node.output, node.doc_string)  # noqa: E731
    assert list(map(describe, own.graph.node)) == list(map(describe, model.graph.node))
    assert list(map(describe, old.graph.node[:4])) == list(map(describe, model.graph.node[:4]))
    for written in (own, old):
        assert (written.doc_string, written.graph.doc_string) == ("model", "graph")
        assert written.metadata_props == model.metadata_props
        assert (written.graph.input, written.graph.output) == (
            model.graph.input,
            model.graph.output,
        )
    assert op_types(convert(source, tmp_path / "lean.onnx", 17, "--simplify")) == ["Add", "Softmax"]


def test_large_weights_in_process_and_remotely(tmp_path, server):
    source = check(tmp_path, weighted(), [normal(2, 300)], [7, 13, 21])
    assert (
        convert(source, tmp_path / "remote.onnx", 7, "--server", server).read_bytes()
        == (tmp_path / "7.onnx").read_bytes()
    )


def test_initializer_that_can_be_overridden_stays_so(tmp_path):
    model = weighted()
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [300, 200]))
    source = check(tmp_path, model, [normal(2, 300)], [11])
    feeds = {"x": normal(2, 300), "w": normal(300, 200)}
    assert_same(session(tmp_path / "11.onnx").run(None, feeds), session(source).run(None, feeds))


def test_external_data(tmp_path, server):
    model, x = weighted(), normal(2, 300)
    want = session(model.SerializeToString()).run(None, {"x": x})
    source = save(tmp_path, model, save_as_external_data=True, location="weights")
    assert_same(run(convert(source, tmp_path / "out.onnx", 11), 11, [x]), want)
    assert_same(
        run(convert(source, tmp_path / "remote.onnx", 11, "--server", server), 11, [x]), want
    )
    assert opsmith("convert", source, "-o", tmp_path / "weights").returncode == 1

    (tmp_path / "inner").mkdir()
    model = onnx.load(source, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights"
    (tmp_path / "inner/model").write_bytes(model.SerializeToString())
    assert "outside its folder" in refusal(tmp_path / "inner/model")
    assert "outside its folder" in refusal(tmp_path / "inner/model", 11, "--server", server)
    (tmp_path / "weights").write_bytes(b"short")
    assert "lies outside weights" in refusal(source)


def test_damage(tmp_path):
    data = weighted().SerializeToString()
    for size in (2, 100, len(data) // 2, len(data) - 1):
        (tmp_path / "cut").write_bytes(data[:size])
        assert "truncated or damaged" in refusal(tmp_path / "cut")
    model = weighted()
    model.graph.initializer[0].dims[0] += 1
    assert "its shape needs" in refusal(save(tmp_path, model))
    assert "has opset 99" in refusal(
        save(tmp_path, parse("g (float x) => (float y) { y = Neg(x) }", 99))
    )


def test_other_domains_pass_through(tmp_path):
    model = parse(
        """net (float[2, 4] x) => (float[2, 4] y) {
            a = com.microsoft.Gelu(x)
            b = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(a)
            c = Relu(b)
            y = Tanh(c)
        }""",
        18,
        imports=', "com.microsoft": 1, "ai.onnx.ml": 1',
    )
    source, feeds = save(tmp_path, model), {"x": normal(2, 4)}
    output = convert(source, tmp_path / "out.onnx", 11)
    onnx.checker.check_model(output, full_check=True)
    assert_same(session(output).run(None, feeds), session(source).run(None, feeds))


def test_sequences_and_strings(tmp_path):
    model = parse(
        """net (float[4, 2] x, int64 i) => (float[1, 2] y, int64[1] n)
        <string[2] words = {"12", "34"}, int64[1] first = {1}> {
            parts = SplitToSequence(x)
            y = SequenceAt(parts, i)
            word = Gather(words, first)
            n = Cast<to = 7>(word)
        }""",
        18,
    )
    source = check(tmp_path, model, [normal(4, 2), np.array(2)], [11, 13, 24])
    assert "converts from opset 11" in refusal(source, 10)


def test_local_functions_and_subgraphs(tmp_path):
    model = parse(
        """net (float[2, 3, 4] x, bool flag) => (float[2, 3, 4] y) {
            y = If(flag) <
                then_branch = yes () => (float[2, 3, 4] a) { a = local.Middle(x) },
                else_branch = no () => (float[2, 3, 4] b) { b = HardSwish(x) }
            >
        }
        <domain: "local", opset_import: ["": 18]>
        Middle (t) => (u) { u = Softmax<axis = 1>(t) }""",
        18,
        imports=', "local": 1',
    )
    source = save(tmp_path, model)
    for flag in (True, False):
        feeds = {"x": normal(2, 3, 4), "flag": np.array(flag)}
        assert_same(
            session(convert(source, tmp_path / "out.onnx", 11)).run(None, feeds),
            session(source).run(None, feeds),
        )


X, CHANNELS = normal(2, 3, 4, 5), normal(3)
BY_CHANNEL = CHANNELS[:, None, None]
OLD_NODES = {
    "Add<broadcast = 1, axis = 1>(x, c)": X + BY_CHANNEL,
    "PRelu(x, c)": np.where(X > 0, X, X * BY_CHANNEL),
    "BatchNormalization<is_test = 1, epsilon = 4.0>(x, c, c, c, c)": (X - BY_CHANNEL)
    / np.sqrt(BY_CHANNEL + 4)
    * BY_CHANNEL
    + BY_CHANNEL,
    "Affine<alpha = 2.0, beta = 0.5>(x)": X * 2 + 0.5,
    "ScaledTanh<alpha = 2.0, beta = 0.5>(x)": 2 * np.tanh(X / 2),
    "ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)": 2 * np.log1p(np.exp(X / 2)),
    "ThresholdedRelu<alpha = 0.5>(x)": np.where(X > 0.5, X, 0),
    "ImageScaler<scale = 2.0, bias = [1.0, 2.0, 3.0]>(x)": X * 2
    + np.float32([1, 2, 3])[:, None, None],
    "Crop<border = [1, 0, 2, 1]>(x)": X[:, :, :3, 1:3],
    "Crop<border = [1, 2, 0, 0], scale = [1, 3]>(x)": X[:, :, 2:3, 1:4],
    "DynamicSlice(x, start, end)": X[1:2],
}


@pytest.mark.parametrize("call", OLD_NODES)
def test_opset_6_and_experimental_operators(tmp_path, call):
    """No runtime has these any more, so the answers are their documented formulas."""
    head = "g (float[2, 3, 4, 5] x, float[3] c) => (float[?, ?, ?, ?] y)"
    head += "<int64[1] start = {1}, int64[1] end = {2}>"
    check(
        tmp_path,
        parse(f"{head} {{ y = {call} }}", 6, ir=4),
        [X, CHANNELS],
        [11, 21],
        [OLD_NODES[call]],
    )


@pytest.mark.parametrize("attributes", ["", "<pads = [1, 0, 2, 1], strides = [2, 1]>"])
def test_im2col(tmp_path, attributes):
    head = "g (float[2, 3, 4, 5] x) => (float[?, ?] y) <int64[4] w = {1, 3, 3, 2}>"
    model = parse(
        f"{head} {{ y = experimental.Im2Col{attributes}(x, w) }}", 18, imports=', "experimental": 1'
    )
    check(
        tmp_path,
        model,
        [X],
        [7, 11, 18],
        onnx.reference.ReferenceEvaluator(model).run(None, {"x": X}),
    )


def test_deprecated_group_normalization_is_decomposed(tmp_path):
    head = "g (float[2, 4, 5] x) => (float[2, 4, 5] y) <float[2] a = {2, 3}, float[2] b = {1, -1}>"
    model = parse(f"{head} {{ y = GroupNormalization<num_groups = 2>(x, a, b) }}", 18)
    check(tmp_path, model, [normal(2, 4, 5)], [11, 18, 20, 21])


def test_ir_version_override(tmp_path):
    source = save(tmp_path, weighted())
    assert onnx.load(convert(source, tmp_path / "out.onnx", 8, "--ir-version", 7)).ir_version == 7
    done = opsmith("convert", source, "-o", tmp_path / "out.onnx", "--opset", 13, "--ir-version", 4)
    assert done.returncode == 2
    assert "choose one from 7 to 13" in done.stderr


def test_kernel_gaps_are_closed_or_named(tmp_path):
    model = parse("g (int64[3] x) => (int64[3] y) { y = Relu(x) }", 14)
    x = np.array([-(2**40), 0, 2**40])
    check(tmp_path, model, [x], [11, 13], [np.maximum(x, 0)])
    source = save(tmp_path, parse("g (double[3] x) => (double[3] y) { y = Erf(x) }", 13))
    assert (
        "cannot run Erf on float64"
        in opsmith("convert", source, "-o", tmp_path / "out.onnx").stderr
    )


def test_expanding_at_opset_7_is_told(tmp_path):
    model = parse("g (float[2, 3] a, float[3] b) => (float[2, 3] y) { y = Max(a, b) }", 13)
    source = check(tmp_path, model, [normal(2, 3), normal(3)], [7])
    assert (
        "BROADCAST_EXPANDED"
        in opsmith("convert", source, "-o", tmp_path / "out.onnx", "--opset", 7).stderr
    )


def test_clip_with_crossed_bounds(tmp_path):
    head = "g (float[4] x) => (float[4] y) <float a = {2}, float b = {1}>"
    check(tmp_path, parse(f"{head} {{ y = Clip(x, a, b) }}", 13), [normal(4)], [7, 10, 11])


def test_optional_operators_on_tensors(tmp_path):
    body = "y = OptionalGetElement(x) \n has = OptionalHasElement(x)"
    check(
        tmp_path,
        parse(f"g (float[4] x) => (float[4] y, bool has) {{ {body} }}", 18),
        [normal(4)],
        [11, 17],
    )


def test_opset_below_6_is_read_where_nothing_changed(tmp_path):
    model = parse("g (bool[2] x) => (bool[2] y) { y = Not(x) }", 1, ir=3)
    x = np.array([True, False])
    check(tmp_path, model, [x], [7, 18], [~x])
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", 1, ir=3)
    assert "Relu is of opset 1" in refusal(save(tmp_path, model))


def test_defaults_of_local_functions(tmp_path):
    head = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = f"""
        {head} leak <slope: float = 0.5> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}
        {head} twice (x) => (y) {{ h = local.leak(x)  y = local.leak<slope = 0.25>(h) }}
        {head} relay <a> (x) => (y) {{ y = local.leak<slope: float = @a>(x) }}"""

    def calling(call):
        text = f"net (float[2] x) => (float[2] y) {{ y = local.{call}(x) }} {functions}"
        return parse(text, 17, 9, ', "local": 1')

    for call in ("leak", "twice", "relay<a = 0.75>", "relay"):
        check(tmp_path, calling(call), [np.float32([-2, 3])], (11, 17))


@pytest.mark.parametrize("width", [1, 3])
def test_branch_that_fixed_sizes_decide(tmp_path, width):
    text = """net (float[n, m] x) => (float[?] y) <int64[1] one = {1}, int64[1] all = {-1}> {
        sizes = Shape(x)  width = Gather(sizes, one)  is_thin = Equal(width, one)
        z = If(is_thin) <then_branch = a () => (float[?] s) { s = Squeeze(x, one) },
                         else_branch = b () => (float[?, ?] k) { k = Neg(x) }>
        y = Reshape(z, all) }"""
    source, x = save(tmp_path, parse(text, 13)), normal(2, width)
    model = convert(source, tmp_path / "out.onnx", 13, "--input", f"x:float32[2,{width}]")
    assert "If" not in op_types(model)
    assert_same(run(model, 13, [x]), session(source).run(None, {"x": x}))


@pytest.mark.parametrize(
    ("text", "lowest"),
    [
        ("net (int4[4] x, float s) => (float[4] y) { y = DequantizeLinear(x, s) }", 21),
        ("net (float[4] x) => (float[4] y) { a = Cast<to = 17>(x) y = Cast<to = 1>(a) }", 19),
        ("net (string[4] a, string[4] b) => (bool[4] y) { y = Equal(a, b) }", 19),
        ("net (float[4] x, float s, int4 z) => (int4[4] y) { y = QuantizeLinear(x, s, z) }", 21),
    ],
)
def test_type_that_came_with_a_later_opset(tmp_path, text, lowest):
    message = refusal(save(tmp_path, parse(text, 21, ir=10)), 13)
    assert "NOT_IN_OPSET" in message and f"converts from opset {lowest}" in message


def test_einsum_broadcasts_a_summed_axis_at_run_time(tmp_path):
    model = parse(
        "net (float[2, m] a, float[n, 4] b) => (float[2, 4] y) "
        '{ y = Einsum<equation = "ij,jk">(a, b) }',
        13,
    )
    for m, n in [(3, 3), (1, 3), (3, 1)]:
        a, b = normal(2, m), normal(n, 4)
        check(tmp_path, model, [a, b], [9, 11], want=[np.einsum("ij,jk", a, b)])
