"""TorchScript archives: traced, frozen, and what is refused."""

import onnx
import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from archives import entries_of, zipped
from harness import DATA, arrays, assert_same, convert, op_types, opsmith, refusal, run
from torchscript import check_script, input_flags, saved, traced

normal = torch.randn


def with_code(folder, *lines, version=b"10", more=""):
    """An archive whose `forward(self, x)` has these lines."""
    code = "class PlaceholderModule(Module):\n  def forward(self: Any, x: Tensor) -> Tensor:\n"
    code += "".join(f"    {line}\n" for line in lines) + more

    def change(name, content):
        return code if name.endswith(".py") else version if name.endswith("/version") else content

    source = saved(folder, torch.jit.trace(lambda x: x + x, normal(1)))
    source.write_bytes(
        zipped({name: change(name, old) for name, old in entries_of(source).items()})
    )
    return source


def test_example_inputs_give_the_types(tmp_path):
    source = DATA / "torch-2.14.1/convnet_traced.pt"
    output = convert(source, tmp_path / "m.onnx", 13)
    graph = onnx.load(output).graph
    (image,) = graph.input
    x = normal([dim.dim_value for dim in image.type.tensor_type.shape.dim])
    module = torch.jit.load(source)
    assert image.name == "image"
    assert {weight.name for weight in graph.initializer} & set(module.state_dict())
    assert_same(run(output, 13, arrays(x)), arrays(module(x)))


@pytest.mark.parametrize("freeze", [False, True])
def test_traced_convnet_at_other_sizes(tmp_path, freeze):
    model = torchvision.models.shufflenet_v2_x0_5(num_classes=5).eval()
    inputs = [(normal(shape),) for shape in [(2, 3, 32, 32), (1, 3, 40, 64)]]
    module = traced(model, inputs[0])
    module = torch.jit.freeze(module) if freeze else module
    check_script(tmp_path, module, *inputs, eager=model, opsets=(11,), scaled=True)


def test_traced_bert_at_other_sizes(tmp_path):
    from transformers import BertConfig, BertModel

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 50}
            self.bert = BertModel(BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes))

        def forward(self, ids, mask):
            return self.bert(ids, mask).to_tuple()

    model = Encoder().eval()
    inputs = [
        (torch.randint(50, (rows, length)), (torch.arange(length) < 4).long().repeat(rows, 1))
        for rows, length in [(2, 7), (3, 12), (1, 5)]
    ]
    check_script(tmp_path, traced(model, inputs[0]), *inputs, eager=model, opsets=(13,))


def test_fused_attention(tmp_path):
    class Fused(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

        def forward(self, x):
            y = self.layer(x)
            return self.attention(y, y, y)

    model = Fused().eval()
    module = traced(model, (normal(2, 5, 8),))
    assert "_transformer_encoder_layer_fwd" in str(module.inlined_graph)
    check_script(tmp_path, module, (normal(2, 5, 8),), (normal(3, 4, 8),), eager=model)


def test_traced_numbers_promote_as_in_python(tmp_path):
    def mixed(x, n):
        return n * 0.5, n / 2, n // 0.75, x.sum() * 0.1 + 1, n.int().sum().int() - 3, x.half() * 2.5

    inputs = (normal(3), torch.tensor([3, -4]))
    check_script(tmp_path, traced(mixed, inputs), inputs, eager=mixed)


def test_traced_size_arithmetic_stays_dynamic_or_folds(tmp_path):
    def sized(x):
        rows, columns = x.shape
        halves = x[:, : columns // 2 * 2].reshape(rows * 2, columns // 2)
        grown = F.interpolate(x[None], size=(columns + 3) % 4 + columns)
        return halves, grown, x.new_ones(20 - rows) / columns**0.5, *x.chunk(2, 1)

    inputs = [(normal(shape),) for shape in [(4, 6), (3, 9), (1, 2)]]
    source = check_script(tmp_path, traced(sized, inputs[0]), *inputs, eager=sized)
    fixed = convert(source, tmp_path / "fixed.onnx", 18, *input_flags(inputs[1]))
    assert "Shape" not in op_types(fixed)


def test_writes_reach_views_and_inputs(tmp_path):
    def writes(x):
        y = x * 2
        y[:, 1] += 1
        F.dropout(y.float(), training=False).mul_(3)
        x[0] = 0
        return y.t(), y.flatten().relu()

    x = normal(2, 3)
    source = saved(tmp_path, traced(writes, (x.clone(),)))
    output = convert(source, tmp_path / "m.onnx", 11, *input_flags((x,)))
    assert_same(run(output, 11, arrays(x)), arrays((writes(x), x)))


def test_write_to_what_may_be_a_copy_is_refused(tmp_path):
    source = saved(
        tmp_path, traced(lambda x: ((y := x + 1).reshape(-1).relu_(), y), (normal(2, 3),))
    )
    assert "UNDECIDABLE_ALIASING" in refusal(source, 18, "--input", "0:float32[2,3]")


def test_empty_input(tmp_path):
    inputs = (normal(0, 3), normal(2, 3))
    check_script(
        tmp_path, traced(lambda a, b: torch.cat([a, b]), inputs), inputs, eager=lambda _, b: b
    )


def test_old_operator_versions(tmp_path):
    results = "torch.div(x, 2), torch.full([2], 3), torch.linspace(0, 1)"
    source = with_code(tmp_path, f"return ({results})", version=b"3")
    x = torch.tensor([7, -7])
    output = convert(source, tmp_path / "m.onnx", 13, *input_flags((x,)))
    want = (x.div(2, rounding_mode="trunc"), torch.full([2], 3.0), torch.linspace(0, 1, 100))
    assert_same(run(output, 13, arrays(x)), arrays(want))


def test_missing_types_show_the_flags(tmp_path):
    def add(left, right):
        return left + right

    source = saved(tmp_path, torch.jit.script(add))
    done = opsmith("convert", source)
    assert done.returncode == 2
    assert "--input 'left:DTYPE[DIMS]' --input 'right:DTYPE[DIMS]'" in done.stderr
    assert "add --input 'right:" in opsmith("convert", source, "--input", "0:int8[2]").stderr
    assert "inputs are left, right" in opsmith("convert", source, "--input", "lft:int8[2]").stderr


class Spectrum(nn.Module):
    def forward(self, x):
        return F.interpolate(torch.linalg.eigvalsh(x)[None, None], 4)

    @torch.jit.export
    def twice(self, x):
        return x * 2


class Analysis(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = Spectrum()

    def forward(self, x):
        return self.head(x), torch.linalg.svdvals(x), F.layer_norm(x, [7])


def test_method(tmp_path):
    source = saved(tmp_path, torch.jit.script(Spectrum()))
    output = convert(source, tmp_path / "m.onnx", 9, "--method", "twice", "--input", "x:int32[n]")
    x = torch.arange(3).int()
    assert_same(run(output, 9, arrays(x)), arrays(x * 2))
    assert "pick one of forward, twice" in opsmith("convert", source, "--method", "thrice").stderr


@pytest.mark.parametrize("compile", [torch.jit.script, lambda m: traced(m, (normal(7, 7),))])
def test_refusal_points_at_the_users_lines(tmp_path, compile):
    message = refusal(saved(tmp_path, compile(Analysis())), 18, "--input", "x:float32[3,3]")
    inner, outer = (each.forward.__code__.co_firstlineno + 1 for each in (Spectrum, Analysis))
    assert "with 3 blockers" in message and "in module head" in message
    assert message.count(f"test_torchscript.py:{inner}") == 1
    assert message.count(f"test_torchscript.py:{outer}") == 2


def test_server_gives_the_same(tmp_path, server):
    layers = nn.Sequential(nn.Linear(100, 100), nn.BatchNorm1d(100)).eval()
    source = saved(tmp_path, torch.jit.script(layers))
    flags = ["--input", "0:float32[n,100]"]
    here = convert(source, tmp_path / "here.onnx", 13, *flags)
    there = convert(source, tmp_path / "there.onnx", 13, *flags, "--server", server)
    assert here.read_bytes() == there.read_bytes()
    source = saved(tmp_path, torch.jit.script(Analysis()))
    assert refusal(source, 18, *flags, "--server", server) == refusal(source, 18, *flags)


def test_lowest_opset_is_named(tmp_path):
    source = saved(tmp_path, traced(lambda x: x.fmod(2.0), (normal(3),)))
    assert "converts from opset 10" in refusal(source, 9, "--input", "0:float32[3]")


def test_other_backends_are_refused_by_name(tmp_path):
    floats = nn.Sequential(nn.Conv2d(3, 3, 1), nn.Linear(4, 4)).eval()
    x = (normal(1, 3, 4, 4),)
    quantized = torch.ao.quantization.quantize_dynamic(floats, {nn.Linear})
    assert "quantized model" in refusal(saved(tmp_path, traced(quantized, x)))
    optimized = torch.jit.optimize_for_inference(traced(floats, x))
    assert "optimized for MKLDNN" in refusal(saved(tmp_path, optimized))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["return " + "[" * 200 + "]" * 200], "nested over 100 deep"),
        (["return x" + ".y" * 200], "nested over 100 deep"),
        (["return (self).forward(x, )"], "nested over 400 deep"),
        (["a = [x]", "for i in range(99):", "  a = torch.add(a, a)", "return x"], "steps"),
        (["return x +"], "cannot read 'return x +'"),
        (["return y"], "does not define 'y'"),
        (["a, b = (x,)", "return a"], "unpacks 1 values into 2"),
        (["return torch.size()"], "aten::size"),
    ],
)
def test_code_that_torch_would_not_write_is_refused(tmp_path, lines, cause):
    assert cause in refusal(with_code(tmp_path, *lines), 18, "--input", "x:float32[2]")


def test_unreadable_function_matters_only_if_called(tmp_path):
    source = with_code(tmp_path, "return torch.neg(x)", more="  def other(self):\n    1 + 1\n")
    assert op_types(convert(source, tmp_path / "m.onnx", 18, "--input", "x:float32[2]")) == ["Neg"]
