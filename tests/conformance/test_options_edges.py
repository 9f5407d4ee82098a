"""Where narrowing, cutting and avoiding could change a result."""

import re

import numpy as np
import onnx
import onnx.parser
import pytest
import torch

from harness import arrays, assert_same, convert, export, op_types, opsmith, refusal, run, session

F = torch.nn.functional
LOWEST = torch.finfo(torch.float32).min


def narrowed(folder, function, args, flag, opset=13):
    done = opsmith("convert", export(folder, function, args), "--opset", opset, flag)
    assert done.returncode == 0, done.stderr
    return folder / "model.onnx", done.stderr


def run_in_true_halves(path, inputs):
    """ONNX Runtime's CPU provider computes float16 nodes in float32, which would hide overflow."""
    from onnx.reference import ReferenceEvaluator

    runner = ReferenceEvaluator(str(path))
    return runner.run(None, dict(zip(runner.input_names, inputs, strict=True)))


W = torch.eye(48) + 0.01 * torch.randn(48, 48, generator=torch.Generator().manual_seed(0))
KEEP = torch.arange(48).expand(4, 48) % 3 > 0
RISKY = {
    "layer norm": lambda x: F.layer_norm(x @ W, (48,)) @ W,
    "rms norm": lambda x: ((y := x @ W) * torch.rsqrt(y.pow(2).mean(-1, True) + 1e-6)) @ W,
    "l2 norm": lambda x: F.normalize(x @ W) @ W,
    "variance": lambda x: (x @ W).var(-1),
    "square": lambda x: (y := x @ W) * y,
    "sum": lambda x: (x @ W).abs().sum(),
    "exp": lambda x: (x @ W / 100).exp(),
    "large constant": lambda x: (x @ W) * 1e6,
    "large weight": lambda x: x @ (W * 1e5),
    "tiny weight": lambda x: x @ (W * 1e-8),
    "mask": lambda x: (x @ W / 300).masked_fill(~KEEP, -1e9).softmax(-1),
    "lowest mask": lambda x: (x @ W / 300 + torch.where(x > 0, 0, LOWEST)).softmax(-1),
    "fill that is returned": lambda x: (x @ W).masked_fill(~KEEP, -1e9),
    "bound": lambda x: (x @ W).clamp(-1e20, 1e20),
    "phase": lambda x: (x * 40).sin() @ W,
    "phase in float64": lambda x: (x * 40).double().sin().float() @ W,
}


@pytest.mark.parametrize("name", RISKY)
def test_fp16_does_not_overflow(tmp_path, name):
    x = 700 * torch.randn(4, 48, generator=torch.Generator().manual_seed(1))
    path, _ = narrowed(tmp_path, RISKY[name], (x,), "--fp16")
    (got,), (want,) = run_in_true_halves(path, [x.numpy()]), arrays(RISKY[name](x))
    np.testing.assert_allclose(got, want, atol=5e-3 * np.abs(want).max())


@pytest.mark.parametrize(("name", "warns"), [("large constant", 1), ("mask", 0), ("bound", 0)])
def test_fp16_warns_of_what_it_cannot_saturate(tmp_path, name, warns):
    _, text = narrowed(tmp_path, RISKY[name], (torch.ones(4, 48),), "--fp16")
    assert text.count("NOT_NARROWED") == warns


@pytest.mark.parametrize(
    ("function", "dtype", "warning"),
    [
        (lambda x: x.flip(0)[1:], np.int32, None),
        (lambda x: x.clamp(max=2**40), np.int32, None),
        (lambda x: x.clamp(min=-(2**40)), np.int32, None),
        (lambda x: x < 2**40, np.bool_, None),
        (lambda x: x.float().argmax(), np.int32, None),
        (lambda x: x * x // 2**20, np.int64, "stays int64"),
        (lambda x: x + 2**40, np.int64, "stays int64"),
        (lambda x: torch.where(x > 5, x, 2**40), np.int64, "stays int64"),
        (lambda x: x[:4] - 1, np.int32, "wraps"),
    ],
)
def test_int32_does_not_overflow(tmp_path, function, dtype, warning):
    x = torch.tensor([3, 2**31 - 1, 70_000, 1 - 2**31, -(2**31)])
    path, text = narrowed(tmp_path, function, (x,), "--int32")
    (got,) = run(path, 13, [x.int().numpy()])
    assert got.dtype == dtype
    np.testing.assert_array_equal(got, function(x))
    assert warning in text if warning else "the output" not in text


def saved_onnx(folder, graph):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]>' + graph)
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


@pytest.mark.parametrize("flag", ["--fp16", "--simplify"])
def test_running_sum_that_a_body_returns_twice(tmp_path, flag):
    graph = """g (float zero, float[5] x) => (float total, float[5] sums) {
        total, sums = Scan <num_scan_inputs = 1, body = b (float s, float n) => (float t, float u) {
            t = Add(s, n)
            u = Identity(t)
        }> (zero, x) }"""
    path = convert(saved_onnx(tmp_path, graph), tmp_path / "out", 18, flag)
    x = np.full(5, 30_000, np.float32)
    inputs, want = [np.zeros((), np.float32), x], [np.array(x.sum()), x.cumsum()]
    assert_same(run(path, 18, inputs), want)
    assert "Cast" not in onnx.printer.to_text(onnx.load(path))


def test_int32_leaves_what_only_runs_as_int64(tmp_path):
    graph = """g (int64[2,2] x) => (int64[2,3] y) <int64[2] pads = {1, 0}, int64[1] axes = {1}> {
        upper = Trilu(x)
        y = Pad(upper, pads, "", axes) }"""
    path = convert(saved_onnx(tmp_path, graph), tmp_path / "out", 18, "--int32")
    assert_same(run(path, 18, [np.int32([[1, 2], [3, 4]])]), [np.int32([[0, 1, 2], [0, 0, 4]])])


def test_what_is_cut_off_blocks_nothing(tmp_path):
    def function(x):
        return torch.linalg.eigvalsh(torch.special.airy_ai(x).tanh().relu_().add_(1))

    source = export(tmp_path, function, (torch.eye(3),))
    assert "2 blockers" in refusal(source)
    path = convert(
        source, tmp_path / "out", 9, "--cut-from", "special_airy_ai", "--cut-at", "tanh,relu_"
    )
    x = torch.randn(3, 3)
    assert_same(run(path, 9, [x.numpy()]), arrays([x.tanh(), x.tanh().relu()]))


class Scripted(torch.nn.Module):
    def forward(self, x):
        early = x.sin()
        late = early.tanh()
        for _ in range(x.size(0)):
            inner = late.cos_()
            late = inner + 1
        return torch.linalg.eigvalsh(late), early.add_(1)


def test_cut_in_scripted_code(tmp_path):
    source, x = tmp_path / "model.pt", torch.randn(3, 3)
    torch.jit.script(Scripted()).save(source)
    typed = ["--input", "x:float32[n,3]"]
    assert "eigvalsh" in refusal(source, 13, *typed)
    path = convert(source, tmp_path / "out", 13, *typed, "--cut-at", "early,x")
    assert_same(run(path, 13, arrays(x)), arrays([x.sin(), x]))
    path = convert(
        source, tmp_path / "out", 13, *typed, "--cut-from", "early", "--cut-at", "output_1"
    )
    assert_same(run(path, 13, arrays(x)), arrays(x + 1))
    for name, message in [("inner", "inside a branch or a loop"), ("erly", "names are early")]:
        done = opsmith("convert", source, *typed, "--cut-at", name)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    shown = opsmith("inspect", source, *typed).stdout
    assert "1 aten::tanh\n" in shown
    assert "return torch.linalg.eigvalsh(late)" in shown


def test_cut_drops_later_writes_and_unused_inputs(tmp_path):
    source = export(tmp_path, lambda x, y: y.add_(x.sin()), (torch.ones(2), torch.ones(2)))
    done = opsmith("convert", source, "--cut-at", "sin")
    assert (done.returncode, done.stderr) == (0, "")
    x = torch.randn(2)
    assert_same(run(tmp_path / "model.onnx", 18, [x.numpy()]), arrays(x.sin()))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cut-at", "sine"], "nearest names are sin"),
        (["--cut-at", "sin,sin"], "twice"),
        (["--cut-at", "sin,"], "no input, result or module ''"),
        (["--input-names", "a,b"], "2 input names were given, but the model has 1"),
        (["--input-names", "a", "--output-names", "a"], "'a' would name two"),
        (["--input-names", "\udcff"], "not UTF-8"),
        (["--avoid-op", "LayerNorm"], "nearest names"),
        (["--metadata", "key"], "KEY=VALUE"),
        (["--metadata", "=value"], "KEY=VALUE"),
        (["--external-data", "yes"], "auto, always or never"),
    ],
)
def test_wrong_option_is_named(tmp_path, flags, message):
    done = opsmith("convert", export(tmp_path, torch.sin, (torch.ones(2),)), *flags)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "model.onnx").exists()


AVOIDABLE = {
    "BatchNormalization": "BatchNormalization<epsilon=0.1>(x, v, v, v, v)",
    "Clip": "Clip(x, low)",
    "Elu": "Elu<alpha=0.5>(x)",
    "Flatten": "Flatten<axis=2>(x)",
    "Gemm": "Gemm<alpha=2.0, beta=0.5, transA=1>(m, m, v)",
    "GlobalAveragePool": "GlobalAveragePool(x)",
    "HardSigmoid": "HardSigmoid(x)",
    "InstanceNormalization": "InstanceNormalization(x, v, v)",
    "LeakyRelu": "LeakyRelu(x)",
    "LogSoftmax": "LogSoftmax<axis=1>(x)",
    "Neg": "Neg(x)",
    "PRelu": "PRelu(x, v)",
    "Pow": "Pow(x, three)",
    "Reciprocal": "Reciprocal(x)",
    "Relu": "Relu(x)",
    "Selu": "Selu(x)",
    "Sigmoid": "Sigmoid(x)",
    "Softmax": "Softmax<axis=1>(x)",
    "Softplus": "Softplus(x)",
    "Softsign": "Softsign(x)",
}


@pytest.mark.parametrize("source_opset", [11, 18])
@pytest.mark.parametrize("op", AVOIDABLE)
def test_decomposition_matches_the_runtimes_kernel(tmp_path, op, source_opset):
    rank = 2 if op in ("Flatten", "Gemm") else 3
    model = onnx.parser.parse_model(f"""
        <ir_version: {6 if source_opset == 11 else 8}, opset_import: ["": {source_opset}]>
        g (float[2,3,3] x, float[2,3] m) => (float[{",".join("?" * rank)}] y)
        <float[3] v = {{0.5, 2, 1}}, float low = {{-1}}, float three = {{3}}>
        {{ y = {AVOIDABLE[op]} }}""")
    onnx.save(model, tmp_path / "source.onnx")
    inputs = arrays([torch.linspace(-3, 4, 18).pow(3).view(2, 3, 3) * 2, torch.randn(2, 3)])
    path = convert(tmp_path / "source.onnx", tmp_path / "out.onnx", 13, "--avoid-op", op)
    assert op not in op_types(path)
    assert_same(run(path, 13, inputs), run(tmp_path / "source.onnx", source_opset, inputs))


def from_text(folder, text, opset, *flags):
    """The source and its conversion."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx", convert(
        folder / "source.onnx", folder / "out.onnx", opset, *flags
    )


def either(dtype, body):
    other = f"else_branch = b () => ({dtype}[2] q) {{ q = Identity(x) }}"
    return f"If(c) <then_branch = a () => ({dtype}[2] p) {{ p = {body} }}, {other}>"


HALF_TRAPS = {
    "r = Relu(x)  k = Clip<min = 1e-9>(r)  y = Log(k)": (10, "float[2]"),
    "n = Neg(x)  r = Relu(n)  y = Pad<pads = [0, 1], value = -1e9>(r)": (10, "float[3]"),
    f"r = {either('float', 'Relu(x)')}  y = Cast<to = 7>(r)": (13, "int64[2]"),
}


@pytest.mark.parametrize("body", HALF_TRAPS)
def test_fp16_sees_attributes_and_branches(tmp_path, body):
    opset, result = HALF_TRAPS[body]
    text = f"net (float[2] x, bool c) => ({result} y) {{ {body} }}"
    source, model = from_text(tmp_path, text, opset, "--fp16")
    feeds = {"x": np.float32([2049, -1]), "c": np.array(True)}
    assert_same(run_in_true_halves(model, feeds.values()), session(source).run(None, feeds))


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(x)  y = ConstantOfShape<value = int64[1] {1099511627776}>(s)",
        "y = " + either("int64", "Mul(x, x)"),
    ],
)
def test_int32_keeps_wide_results_of_attributes_and_branches(tmp_path, body):
    text = f"net (int64[2] x, bool c) => (int64[2] y) {{ {body} }}"
    source, model = from_text(tmp_path, text, 13, "--int32")
    x, c = np.array([100_000, 1]), np.array(True)
    want = session(source).run(None, {"x": x, "c": c})
    assert_same(run(model, 13, [x.astype(np.int32), c]), want)


@pytest.mark.parametrize(
    ("call", "number"),
    [("Gemm<alpha = 0.001, transB = 1>(x, x)", 300), ("Softplus(x)", -8), ("Elu(x)", -1e-4)],
)
def test_avoiding_an_operator_on_halves(tmp_path, call, number):
    text = f"net (float16[2, 2] x) => (float16[2, 2] y) {{ y = {call} }}"
    source, model = from_text(tmp_path, text, 13, "--avoid-op", re.match(r"\w+", call)[0])
    x = np.full((2, 2), number, np.float16)
    (got,), (want,) = run_in_true_halves(model, [x]), session(source).run(None, {"x": x})
    np.testing.assert_allclose(got, want, rtol=1e-2)


def test_cut_is_refused_where_a_write_crosses_it(tmp_path):
    class Patch(torch.nn.Module):
        def forward(self, x):
            y = x * 2
            y[0] = 9
            return y

    def through_a_view(x):
        y = x + 0
        view = y.view(2, 2)
        y.mul_(2)
        return view + 1

    source = export(tmp_path, through_a_view, (torch.ones(4),))
    for names in ("view", "view,add"):
        assert "after the cut" in refusal(source, 18, "--cut-from", names)
    torch.jit.save(torch.jit.script(through_a_view), str(tmp_path / "model.pt"))
    flags = ("--input", "x:float32[4]", "--cut-from", "view")
    assert "after the cut" in refusal(tmp_path / "model.pt", 18, *flags)
    source = export(tmp_path, torch.nn.Sequential(Patch(), torch.nn.Tanh()), (torch.ones(4),))
    assert "ends with a write" in opsmith("convert", source, "--cut-at", "0").stderr


BLIND = torch.arange(4)[:, None].expand(4, 48) > 1
FINE = {
    "bound short of 1": lambda x: torch.logit((x * 40).sigmoid(), 1e-6),
    "phase from a product": lambda x: ((x[:, :1] + 3000) @ (1 + W[:1])).sin(),
    "mask over a count": lambda x: (
        x.masked_fill(BLIND, -1e9) / (x > 0).sum().float().sqrt()
    ).softmax(-1),
    "mask by an inverse": lambda x: (
        x.masked_fill(BLIND, -1e9) * (x > 0).sum().float().rsqrt()
    ).softmax(-1),
    "three masks": lambda x: sum(
        (torch.where(x > n, -1e9, 0) for n in (-9, -8, -7)), x * 0 - 40
    ).softmax(-1),
}


@pytest.mark.parametrize("opset", [10, 13])
@pytest.mark.parametrize("name", FINE)
def test_fine_points_of_float16(tmp_path, name, opset):
    x = torch.linspace(0.5, 1, 4 * 48).reshape(4, 48)
    model, _ = narrowed(tmp_path, FINE[name], (x,), "--fp16", opset)
    (got,) = run_in_true_halves(model, arrays([x]))
    assert_same([got.astype("float16")], arrays(FINE[name](x).half()), scaled=True)


def test_sizes_of_a_long_split_stay_in_the_model(tmp_path):
    def shuffle(x):
        return torch.cat(x.split([1, 2] * 100)[::-1])

    x = torch.arange(300.0)
    source = export(tmp_path, shuffle, (x,))
    output = convert(source, tmp_path / "out.onnx", 18, "--external-data", "always")
    assert_same(run(output, 18, arrays([x])), arrays(shuffle(x)))
