import io
import pickle
import socket

import onnx
import pytest
import torch
from torch.export import Dim

import opsmith
from harness import CONVNET, arrays, as_module, assert_same, convert, run


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(20, 4)

    def forward(self, ids, extras, scale=2, *, bias):
        pairs = extras["pairs"].unflatten(0, (-1, 2)).sum(1)
        return {"y": self.table(ids) * scale + pairs[:, None] + bias, "best": ids.argmax(1)}


def mixed(rows, length):
    args = torch.randint(0, 20, (rows, length)), {"pairs": torch.randn(2 * rows, 4)}, 3
    return args, {"bias": torch.randn(length, 4)}


def interface(path):
    graph = onnx.load(path).graph
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in [*graph.input, *graph.output]
    }


def test_export_keeps_the_names_of_sizes(tmp_path, where):
    model, (args, kwargs), batch = Mixer(), mixed(2, 5), Dim("batch")
    shapes = {"bias": {0: "length"}, "ids": (batch, "length"), "scale": None}
    shapes["extras"] = {"pairs": {0: 2 * batch}}
    result = opsmith.export(
        model,
        args,
        tmp_path / "out.onnx",
        kwargs=kwargs,
        opset_version=12,
        dynamic_shapes=shapes,
        input_names=["a,b\\", ""],
        verify=True,
        server=where[1] if where else None,
    )
    assert interface(result.path) == {
        "a,b\\": ["batch", "length"],
        "extras_pairs": ["2*batch", 4],
        "bias": ["length", 4],
        "y": ["batch", "length", 4],
        "best": ["batch"],
    }
    args, kwargs = mixed(3, 7)
    got = run(result.path, 12, arrays([args[:2], kwargs]))
    assert_same(got, arrays(model(*args, **kwargs)))


def test_sizes_with_one_name_need_no_warning(tmp_path):
    shapes = (({0: "n", 1: "m"},) * 2,)
    result = opsmith.export(
        as_module(torch.add), tuple(torch.randn(2, 3, 4)), tmp_path / "out", dynamic_shapes=shapes
    )
    assert (interface(result.path)["output"], result.warnings) == (["n", "m"], ())


def test_one_tensor_for_two_arguments_gives_two_inputs(tmp_path):
    x, y = torch.randn(2, 3)
    opsmith.export(as_module(torch.sub), (x, x), tmp_path / "out")
    assert_same(run(tmp_path / "out", 18, arrays([x, y])), arrays(x - y))


@pytest.mark.parametrize("prepare", [torch.export.export, torch.jit.trace, lambda model, _: model])
def test_kinds_of_model_into_a_file_object(tmp_path, prepare):
    model, ids, file = torch.nn.Embedding(400, 4), torch.tensor([3, 1]), io.BytesIO()
    result = opsmith.export(prepare(model, (ids,)), ids, file, verify=True, fp16=True, int32=True)
    assert (result.path, result.weight_bytes) == (None, 400 * 4 * 2)
    (tmp_path / "out").write_bytes(file.getvalue())
    assert_same(run(tmp_path / "out", 18, arrays(ids.int())), arrays(model(ids).half().float()))


def test_verify_keeps_a_wrong_model_from_being_written(tmp_path):
    (tmp_path / "rule").write_text(
        '<domain: "aten", opset_import: ["": 18]> sin (x) => (y) { y = Cos(x) }'
    )
    (tmp_path / "out").write_text("old")
    call = as_module(torch.sin), (torch.zeros(2),), tmp_path / "out"
    with pytest.raises(opsmith.VerificationError, match=r"2 of 2 differ; \[0\] is 1.0, not 0.0"):
        opsmith.export(*call, verify=True, rules=[tmp_path / "rule"])
    assert (tmp_path / "out").read_text() == "old"


def test_refusal_carries_its_diagnostics(tmp_path):
    model = torch.nn.Sequential(as_module(lambda x: x.fmod(0.3)))
    with pytest.raises(opsmith.RefusedError, match="converts from opset 10") as caught:
        opsmith.export(model, (torch.ones(2),), tmp_path / "out", opset_version=9)
    (blocker,) = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (blocker.code, blocker.module_path, blocker.lowest_opset) == ("NOT_IN_OPSET", "0", 10)


def test_convert_is_the_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(opsmith.ConversionWarning, match="SIZE_ASSUMPTION"):
        result = opsmith.convert(
            CONVNET, "-", opset=13, avoid_ops=["Relu"], metadata={"-k": "[a, b]"}, cut_at="relu_"
        )
    flags = ["--avoid-op", "Relu", "--metadata=-k=[a, b]", "--cut-at", "relu_"]
    assert result.path.read_bytes() == convert(CONVNET, tmp_path / "want", 13, *flags).read_bytes()
    assert [warning.code for warning in result.warnings] == ["SIZE_ASSUMPTION"]
    assert opsmith.inspect("-")["opset"] == 13


def test_kinds_of_error(tmp_path):
    with pytest.raises(opsmith.UsageError, match="from 7 to 27"):
        opsmith.convert(CONVNET, tmp_path / "out", opset=0)
    with pytest.raises(TypeError, match="no option 'half'"):
        opsmith.convert(CONVNET, tmp_path / "out", half=True)
    with socket.socket() as not_listening, pytest.raises(opsmith.UnavailableError):
        not_listening.bind(("127.0.0.1", 0))
        opsmith.inspect(CONVNET, server="{}:{}".format(*not_listening.getsockname()))


def test_verifying_leaves_the_buffers_and_takes_any_order_of_keywords(tmp_path):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(2))

        def forward(self, a, b):
            return self.count.add_(1) + a - b

    model, a, b = Counter().eval(), torch.ones(2), torch.zeros(2)
    opsmith.export(model, (a, b), tmp_path / "a.onnx", verify=True)
    assert model.count.tolist() == [0, 0]
    program = torch.export.export(model, (), {"a": a, "b": b})
    opsmith.export(program, (), tmp_path / "b.onnx", kwargs={"b": b, "a": a}, verify=True)
    with pytest.raises(opsmith.VerificationError, match="cannot run"):
        opsmith.export(model, (a, b), tmp_path / "c.onnx", opset_version=27, verify=True)


def test_scripted_module_that_takes_a_float(tmp_path):
    class Scale(torch.nn.Module):
        def forward(self, x, factor: float):
            return x * factor

    opsmith.export(
        torch.jit.script(Scale()), (torch.ones(2), 0.1), tmp_path / "a.onnx", verify=True
    )
    assert (tmp_path / "a.onnx").exists()


def test_verify_finds_the_inputs_among_the_arguments(tmp_path):
    x = torch.arange(6.0)
    scale = as_module(lambda x, n, flag: x * n if flag else x)
    shapes = ((None, Dim.DYNAMIC, None),)
    opsmith.export(scale, (x, 3, True), tmp_path / "a.onnx", dynamic_shapes=shapes, verify=True)
    program = torch.export.export(as_module(lambda d: d["a"] - d["b"]), ({"a": x, "b": x * 2},))
    names = {"p": 0, "q": 1}.keys()
    other_order = ({"b": x * 2, "a": x},)
    opsmith.export(program, other_order, tmp_path / "b.onnx", input_names=names, verify=True)
    assert [each.name for each in onnx.load(tmp_path / "b.onnx").graph.input] == ["p", "q"]


class Scaled(torch.nn.Module):
    def forward(self, x, factor: float, bias: torch.Tensor | None = None):
        return x * factor if bias is None else x * factor + bias


def test_script_takes_arguments_as_torch_does(tmp_path):
    args = torch.ones(2), 2, None
    opsmith.export(torch.jit.script(Scaled()), args, tmp_path / "out.onnx", verify=True)
    assert len(onnx.load(tmp_path / "out.onnx").graph.input) == 2


class Conjugated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.turn = torch.nn.Buffer(torch.tensor([1j]).conj())

    def forward(self, x):
        return torch.view_as_real(self.turn * x)


def test_lazy_weight_is_refused(tmp_path):
    with pytest.raises(opsmith.UsageError, match="resolve_conj"):
        opsmith.export(Conjugated(), torch.ones(2), tmp_path / "out.onnx")


class Counts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = torch.zeros(1)

    def forward(self, x):
        x.contiguous().add_(1)
        return x + self.calls.add_(1)


def test_export_keeps_state_and_strides(tmp_path):
    module, column = Counts(), torch.arange(8.0).view(4, 2)[:, 0]
    opsmith.export(module, column, tmp_path / "out.onnx", verify=True)
    assert module.calls == 0
    assert_same(run(tmp_path / "out.onnx", 18, arrays(column))[:1], arrays(Counts()(column)))


class Keyed(torch.nn.Module):
    def forward(self, parts: dict[str, torch.Tensor], gains: list[float], times: int | None = 3):
        return parts["a"] * gains[1] * (1 if times is None else times)


def test_script_takes_containers_and_no_none_for_a_default(tmp_path):
    module, args = torch.jit.script(Keyed()), ({"a": torch.ones(2)}, [1.0, 2.0])
    opsmith.export(module, args, tmp_path / "out.onnx", verify=True)
    assert len(onnx.load(tmp_path / "out.onnx").graph.input) == 3
    with pytest.raises(opsmith.UsageError, match="not None"):
        opsmith.export(module, (*args, None), tmp_path / "out.onnx")


class SharesState(torch.nn.Module):
    def __init__(self, writes):
        super().__init__()
        self.state, self.writes = torch.nn.Buffer(torch.ones(2)), writes
        self.view = self.state[:1]

    def forward(self, x):
        (self.state if self.writes else x * 1).add_(x)
        return self.view + x


def test_write_to_memory_that_the_file_would_not_share(tmp_path):
    opsmith.export(SharesState(False), torch.ones(2), tmp_path / "out.onnx", verify=True)
    with pytest.raises(opsmith.UsageError, match="share memory"):
        opsmith.export(SharesState(True), torch.ones(2), tmp_path / "out.onnx")
