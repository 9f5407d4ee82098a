"""Drives the real binaries, and compares ONNX Runtime on their output with eager PyTorch."""

import copy
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
CLI = ROOT / "build/bin/opsmith"
SERVER = ROOT / "build/bin/opsmith-server"
CONVNET = ROOT / "examples/convnet.pt2"


def opsmith(*args, **options):
    return subprocess.run(
        [CLI, *map(str, args)], capture_output=True, text=True, timeout=300, **options
    )


def convert(source, output, opset, *flags):
    done = opsmith("convert", source, "-o", output, "--opset", opset, *flags)
    assert done.returncode == 0, done.stderr
    return output


def refusal(source, opset=18, *flags):
    """The message of a conversion that must exit 1 and write nothing."""
    output = source.with_name("refused.onnx")
    done = opsmith("convert", source, "-o", output, "--opset", opset, *flags)
    assert done.returncode == 1, done.stderr
    assert not output.exists()
    return done.stderr


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(path, opset, inputs):
    """Checks the file as a user would, and runs it."""
    model = onnx.load(path, load_external_data=False)
    assert [(i.domain, i.version) for i in model.opset_import] == [("", opset)]
    assert model.ir_version == min(
        ir for _, ir, last, *_ in onnx.helper.VERSION_TABLE if last >= opset
    )
    onnx.checker.check_model(path, full_check=True)
    runner = session(path)
    return runner.run(None, dict(zip((i.name for i in runner.get_inputs()), inputs, strict=True)))


def assert_same(got, want, scaled=False):
    """`scaled` suits deep models, whose rounding error follows their largest output."""
    for actual, expected in zip(got, want, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected)
            continue
        tolerance = 1e-2 if expected.dtype == np.float16 else 1e-4
        floor = tolerance * (np.abs(expected).max() if scaled else 0.1)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=floor)


def arrays(tree):
    import torch
    from torch.utils import _pytree as pytree

    leaves = [leaf for leaf in pytree.tree_leaves(tree) if leaf is not None]
    return [torch.as_tensor(leaf).detach().clone().numpy() for leaf in leaves]


def as_module(function):
    import torch

    class Wrapper(torch.nn.Module):
        def forward(self, *args):
            return function(*args)

    return function if isinstance(function, torch.nn.Module) else Wrapper()


def export(folder, function, args, dynamic=None):
    """`dynamic` lists each argument's dynamic axes."""
    import torch

    module = as_module(function)
    args = copy.deepcopy(args)
    shapes = torch.export.ShapesCollection()
    for tensor, axes in zip(args, dynamic or (), strict=False):
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    path = folder / "model.pt2"
    torch.export.save(
        torch.export.export(module, args, dynamic_shapes=shapes if dynamic else None), path
    )
    return path


def check(folder, function, *arg_sets, opsets=(11, 13, 18, 23), dynamic=None, scaled=False):
    """Exports with the first arguments, and compares with eager PyTorch on each set."""
    import torch

    source = export(folder, function, arg_sets[0], dynamic)
    with torch.no_grad():
        expected = [arrays(function(*copy.deepcopy(args))) for args in arg_sets]
    for opset in opsets:
        output = convert(source, folder / f"model{opset}.onnx", opset)
        for args, want in zip(arg_sets, expected, strict=True):
            assert_same(run(output, opset, arrays(args)), want, scaled)
    return source


def op_types(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def code_blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def seeded_normal():
    """Gives `normal(*shape)`, whose numbers do not depend on what other files have drawn."""
    import torch

    generator = torch.Generator().manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.randn(shape, generator=generator, dtype=dtype)
