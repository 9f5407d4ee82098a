"""The models to measure. A case is a folder with model.* and run0.npz, whose in_0... are inputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers

from harness import CLI, arrays, export
from models import SMALL_TEXT, FirstOutput, enlivened
from timing import command

VISION = ("efficientnet_v2_s", "inception_v3", "regnet_x_400mf", "resnext50_32x4d", "vgg11")
SMALL = SMALL_TEXT | {"hidden_size": 64, "num_key_value_heads": 2, "pad_token_id": 0}
TEXT = {"electra": {}, "ernie": {}, "olmo2": SMALL, "stablelm": SMALL, "starcoder2": SMALL}


@dataclass(frozen=True)
class Case:
    source: Path

    @property
    def name(self):
        return self.source.parent.name

    @property
    def megabytes(self):
        return self.source.stat().st_size / 1e6

    @property
    def inputs(self):
        run = np.load(self.source.with_name("run0.npz"))
        return [run[f"in_{i}"] for i in range(sum(key.startswith("in_") for key in run))]

    @property
    def input_types(self):
        """What TorchScript does not record."""
        inputs = self.inputs if self.source.suffix == ".pt" else ()
        return [f"{i}:{x.dtype}{list(x.shape)}" for i, x in enumerate(inputs)]

    def cli(self, output, opset, *flags):
        types = [word for each in self.input_types for word in ("--input", each)]
        return command(CLI, "convert", self.source, "-o", output, "--opset", opset, *types, *flags)

    def cp(self, output):
        return command("cp", "--reflink=never", self.source, output)


def cases_in(suite):
    return [Case(next(run.parent.glob("model.*"))) for run in sorted(suite.glob("*/run0.npz"))]


def architecture(name):
    torch.manual_seed(0)
    if name in VISION:
        return torchvision.models.get_model(name), (torch.randn(2, 3, 224, 224),)
    config = transformers.AutoConfig.for_model(name, **TEXT[name] | {"use_cache": False})
    model = FirstOutput(transformers.AutoModel.from_config(config), "input_ids", "attention_mask")
    return model, (torch.randint(1, 200, (2, 64)), torch.ones(2, 64, dtype=torch.int64))


def own_suites(root):
    """Ten architectures with random weights, in three formats. They are built once."""
    suites = [root / each for each in ("exported", "traced", "onnx")]
    for name in (*VISION, *TEXT):
        exported, traced, onnx = folders = [suite / name for suite in suites]
        if (onnx / "run0.npz").exists():
            continue
        print("building", name, flush=True)
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        model, args = architecture(name)
        with torch.no_grad():
            source = export(exported, enlivened(model), args, [[0]] * len(args))
            torch.jit.save(torch.jit.trace(model, args, check_trace=False), traced / "model.pt")
        program = torch.export.load(source)
        torch.onnx.export(program, f=onnx / "model.onnx", external_data=False, verbose=False)
        for folder in folders:
            np.savez(folder / "run0.npz", **{f"in_{i}": x for i, x in enumerate(arrays(args))})
    return suites


def native_cases(api, folder):
    """Linear layers on three axes, which has every weight transposed."""
    sources = []
    for name, width, depth in (("native-small", 128, 16), ("native-large", 2048, 24)):
        x = {"name": "v0", "dtype": "float32", "shape": [{"size": n} for n in (2, 8, width)]}
        graph = api.Graph(opset=18, inputs=[x], outputs=[f"v{depth}"])
        for i in range(depth):
            weight = torch.randn(width, width).numpy().tobytes()
            graph.constants.add(name=f"w{i}", dtype="float32", shape=[width] * 2, raw_data=weight)
            operands = [{"ref": f"v{i}"}, {"ref": f"w{i}"}]
            graph.nodes.add(op="aten::linear", inputs=operands, outputs=[f"v{i + 1}"])
        (folder / name).mkdir()
        sources.append(folder / name / "model.binpb")
        sources[-1].write_bytes(graph.SerializeToString())
    return list(map(Case, sources))
