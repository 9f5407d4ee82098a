"""ONNX files that use the rarer freedoms of the format and of protobuf."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from harness import assert_same, convert, op_types, refusal, run, session
from steps import check_step, ints, normal

FUNCTION = '<domain: "local", opset_import: ["": 17]>'
TWO, FIVE = normal(2), normal(5)


def parse(text, opset=17, imports=', "local": 1'):
    head = f'<ir_version: 10, opset_import: ["": {opset}{imports}]>'
    return onnx.parser.parse_model(f"{head} {text}")


def save(folder, model):
    (folder / "source.onnx").write_bytes(
        model if isinstance(model, bytes) else model.SerializeToString()
    )
    return folder / "source.onnx"


def check(folder, model, inputs, opsets=(17,), want=None, flags=()):
    source = save(folder, model)
    if want is None:
        runner = session(source)
        names = [each.name for each in runner.get_inputs()]
        want = runner.run(None, dict(zip(names, inputs, strict=True)))
    for opset in opsets:
        output = convert(source, folder / "out.onnx", opset, *flags)
        assert_same(run(output, opset, inputs), want)


def test_size_names_of_a_function_hold_for_one_call(tmp_path):
    model = parse(f"""
        net (float[2] a, float[5] b) => (float[2] c, float[5] d) {{ c = local.f(a) d = local.f(b) }}
        {FUNCTION} f (x) => (y) <seq(float[N]) s> {{
            s = SequenceConstruct(x) zero = Constant<value_int = 0>() t = SequenceAt(s, zero)
            y = Neg(t)
        }}""")
    check(tmp_path, model, [TWO, FIVE])
    assert '"N"' not in str(onnx.load(tmp_path / "out.onnx"))


def test_subgraph_of_a_function_hands_on_what_it_did_not_compute(tmp_path):
    model = parse(f"""
        net (float[2] a) => (float[2] b) {{ b = local.f(a) }}
        {FUNCTION} f (x) => (y) {{
            n = Constant<value_int = 3>()
            y = Loop(n, "", x) <body = body (int64 i, bool c, float[2] s) => (bool c, float[2] t) {{
                t = Add(s, x)
            }}>
        }}""")
    check(tmp_path, model, [TWO], (11, 17))


def test_graph_given_to_a_function_keeps_its_names(tmp_path):
    model = parse(f"""
        net (float[2] x) => (float[2] y, float[2] z) {{
            a = Add(x, x)
            y, z = local.f<branch = g () => (float[2] r) {{ r = Neg(a) }}>(x)
        }}
        {FUNCTION} f <branch> (a) => (b, a) {{
            c = Constant<value = bool {{1}}>()
            b = If(c) <then_branch: graph = @branch, else_branch: graph = @branch>
        }}""")
    check(tmp_path, model, [TWO], want=[-2 * TWO, TWO])


def test_domain_that_is_imported_twice(tmp_path):
    text = "net (float[2, 2, 2] x) => (float[2, 2, 2] y) { y = Softmax(x) }"
    check(tmp_path, parse(text, 11, ', "": 13'), [normal(2, 2, 2)])
    assert "keep one" in refusal(save(tmp_path, parse(text, 13, ', "ai.onnx": 11')))


def test_loop_without_an_iteration_keeps_its_declared_shape(tmp_path):
    model = parse("""net (int64 n, float[2] x) => (float[2] y, float[?, 2] all) {
        y, all = Loop(n, "", x) <body = body (int64 i, bool c, float[] s)
            => (bool d, float[] t, float[2] u) { d = Identity(c) t = Neg(s) u = Abs(s) }>
    }""")
    check(tmp_path, model, [np.array(0), TWO])


def test_index_out_of_range_on_a_path_that_is_not_taken(tmp_path):
    model = parse("""net (float[2] x) => (int64 y) <int64 two = {2}> {
        shape = Shape(x) rank = Size(shape) deep = Greater(rank, two)
        y = If(deep) <then_branch = a () => (int64 p) { p = Gather(shape, two) },
                      else_branch = b () => (int64 q) { q = Identity(rank) }>
    }""")
    check(tmp_path, model, [TWO], (13, 17))


def weighted():
    model = parse("net (float[600] x) => (float[600] y) { y = Add(x, w) }")
    model.graph.initializer.append(helper.make_tensor("w", 1, [600], normal(600).tolist()))
    return model


def delimited(number, content):
    size = len(content)
    return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + content


def test_fields_in_pieces_and_in_any_order(tmp_path):
    model = weighted()
    weight = model.graph.initializer.pop()
    tail = onnx.TensorProto(float_data=weight.float_data[300:])
    del weight.float_data[300:]
    initializer = delimited(5, weight.SerializeToString() + tail.SerializeToString())
    graph = delimited(7, model.graph.SerializeToString() + initializer)
    model.ClearField("graph")
    check(tmp_path, graph + model.SerializeToString(), [normal(600)])


def test_external_data_that_cannot_be_had(tmp_path):
    model = weighted()
    model.doc_string = " " * 3000
    model.graph.initializer[0].ClearField("float_data")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    assert "names no file" in refusal(save(tmp_path, model))
    listed = helper.make_attribute("tables", [model.graph.initializer[0]])
    model = parse("net (float[2] x) => (float[2] y) { y = local.Lookup(x) }")
    model.graph.node[0].attribute.append(listed)
    assert "save it in the model" in refusal(save(tmp_path, model))


@pytest.mark.parametrize(("dtype", "dims"), [("INT4", [-2, -2048]), ("STRING", [2048])])
def test_weight_that_raw_bytes_cannot_be(tmp_path, dtype, dims):
    model = parse("net (float[2] x) => (float[2] y) { y = local.Lookup(x, w) }")
    model.graph.initializer.add(
        name="w", dims=dims, raw_data=bytes(2048)
    ).data_type = onnx.TensorProto.DataType.Value(dtype)
    assert "DAMAGED_FILE" in refusal(save(tmp_path, model))


def test_long_name_that_a_function_repeats(tmp_path):
    model = parse(f"""net (float x) => (float y) {{ y = local.f(x) }}
        {FUNCTION} f (a) => (b) {{ b = Sum({", ".join("a" * 7000)}) }}""")
    model.graph.input[0].name = model.graph.node[0].input[0] = "x" * 100_000
    assert "inline to over" in refusal(save(tmp_path, model))


def test_open_size_that_is_written_as_minus_one(tmp_path):
    model = parse("net (float[1, 2] x) => (float[1, 4] y) { y = Concat<axis = 1>(x, x) }")
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_value = -1
    check(tmp_path, model, [normal(3, 2)])


def test_window_that_only_the_checker_counts(tmp_path):
    model = parse("""net (float[1, 1, 5, 5] x) => (float[?, ?, ?, ?] y) {
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)
        y = Trilu(p)
    }""")
    inputs = [normal(1, 1, 5, 5)]
    want = session(model.SerializeToString()).run(None, {"x": inputs[0]})
    for source in (model, onnx.shape_inference.infer_shapes(model)):
        check(tmp_path, source, inputs, (10, 13, 17, 22), want)


def test_pad_before_a_kernel_of_open_size(tmp_path):
    model = parse("""net (float[1, 1, 5] x, float[1, 1, k] w) => (float[1, 1, m] y)
        <int64[6] pads = {0, 0, 1, 0, 0, 2}> { p = Pad(x, pads) y = Conv(p, w) }""")
    check(tmp_path, model, [normal(1, 1, 5), normal(1, 1, 3)], flags=["--simplify"])


def test_batch_norm_of_opset_6_that_is_not_spatial(tmp_path):
    text = """net (float[2, 2, 3] x, float[2] p) => (float[2, 2, 3] y) {{
        y = BatchNormalization<{}>(x, p, p, p, p) }}"""
    inputs = [normal(2, 2, 3), np.abs(TWO)]
    later = session(parse(text.format("epsilon = 1e-5"), 9).SerializeToString())
    want = later.run(None, dict(zip("xp", inputs, strict=True)))
    check(tmp_path, parse(text.format("is_test = 1, spatial = 0"), 6), inputs, (7, 9), want)


def test_crop_of_no_axes(tmp_path):
    model = parse("net (float[2] x) => (float[2] y) { y = CenterCropPad(x, none) }", 18)
    model.graph.initializer.append(numpy_helper.from_array(ints(), "none"))
    model.graph.node[0].attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    check(tmp_path, model, [TWO], (13,), [TWO])


def test_causal_attention_sees_no_later_key_through_a_float_mask(tmp_path):
    query, mask = normal(1, 2, 3, 4), np.zeros((3, 3), np.float32)
    mask[:, 0] = np.finfo(np.float32).min
    operands = [query, query * 2, query + 1, mask]
    check_step(
        tmp_path, "Attention", 23, 22, operands, {"is_causal": 1}, fed=4, highest=22, reference=True
    )


def test_scan_keeps_its_declared_shapes(tmp_path):
    model = parse("""net (float[n] x, float[3, n, 1] xs) => (float[n] y, float[3, n] all) {
        y, all = Scan(x, xs) <num_scan_inputs = 1, body = body (float[n] s, float[n, 1] row)
            => (float[n] t, float[n] u) { u = Squeeze(row) t = Add(s, u) }>
    }""")
    check(tmp_path, model, [TWO, normal(3, 2, 1)])


def test_sub_byte_weight_of_no_stated_length(tmp_path):
    model = parse("net (float s) => (float[4] y) { y = DequantizeLinear(w, s) }", 21)
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.INT4, dims=[4])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    (tmp_path / "w.bin").write_bytes(bytes([0x21, 0xF3, 9, 9]))
    check(tmp_path, model, [np.array(2, np.float32)], (21,), [np.float32([2, 4, 6, -2])])


@pytest.mark.parametrize(
    ("op", "node"),
    [("Resize", 'Resize(x, "", scales)'), ("ScatterElements", "ScatterElements(x, at, scales)")],
)
def test_avoiding_an_operator_that_had_another_name(tmp_path, op, node):
    constants = "<float[1] scales = {2}, int64[1] at = {-1}>"
    model = parse(f"net (float[5] x) => (float[n] y) {constants} {{ y = {node} }}")
    check(tmp_path, model, [FIVE], (11, 18), flags=["--avoid-op", op])
    assert op not in op_types(tmp_path / "out.onnx")
    check(tmp_path, model, [FIVE], (9,), flags=["--avoid-op", "Upsample,Scatter"])
    assert not {"Upsample", "Scatter"} & set(op_types(tmp_path / "out.onnx"))


@pytest.mark.parametrize(
    ("text", "opset", "cause"),
    [
        (
            """(float[1, 1, 8] x) => (float[1, 1, 2] y, int64[1, 1, 2] i) {
            y, i = MaxPool<kernel_shape = [2], strides = [4], auto_pad = "SAME_UPPER">(x) }""",
            7,
            "negative padding",
        ),
        ("() => (optional(float[2]) y) { y = Optional<type = float[2]>() }", 17, "UNSUPPORTED_USE"),
    ],
)
def test_refused(tmp_path, text, opset, cause):
    assert cause in refusal(save(tmp_path, parse(f"net {text}")), opset)
