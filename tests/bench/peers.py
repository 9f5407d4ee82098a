"""The CLI beside the converter that users would otherwise call, which is already warm."""

import contextlib
import gc
import io
import math
import tempfile
from functools import partial
from pathlib import Path

import onnx
import onnx.version_converter
import onnxruntime
import onnxslim
import torch

from harness import export, op_types
from timing import fastest, summary


def dynamo(source, inputs, output, opset):
    torch.onnx.export(torch.export.load(source), f=output, opset_version=opset, verbose=False)


def legacy(source, inputs, output, opset):
    args = tuple(map(torch.from_numpy, inputs))
    torch.onnx.export(torch.jit.load(source), args, output, opset_version=opset, dynamo=False)


def version_converter(source, inputs, output, opset):
    onnx.save(onnx.version_converter.convert_version(onnx.load(source), opset), output)


PEERS = {".pt2": (dynamo, 18), ".pt": (legacy, 18), ".onnx": (version_converter, 23)}


def warm_up(folder):
    source = export(folder, torch.nn.Linear(3, 3).eval(), (torch.ones(2, 3),))
    dynamo(source, [], folder / "warm.onnx", 18)
    gc.freeze()  # Or each collection in a peer would go through all that is imported.


def runner(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    names = (each.name for each in session.get_inputs())
    return partial(session.run, None, dict(zip(names, inputs, strict=True)))


def judge_results(case, folder, theirs):
    """Run times and node counts. A session's speed varies with its memory, so each gets three."""
    models = {f"run {opset}": folder / f"{opset}.onnx" for opset in (18, 11)}
    for opset in (18, 11):
        case.cli(models[f"run {opset}"], opset)()
    models["run theirs"] = theirs
    trials, names = [], list(models)
    for first in range(3):
        runs = {name: runner(models[name], case.inputs) for name in names[first:] + names[:first]}
        trials.append(fastest(runs, rounds=200, seconds=0.4))
    row = {name: min(trial[name] for trial in trials) for name in models}
    slimmed = onnxslim.slim(onnx.load(theirs))
    return row | {"nodes": len(op_types(models["run 18"])), "slimmed": len(slimmed.graph.node)}


def measure(case, folder):
    peer, opset = PEERS[case.source.suffix]
    scratch = folder / "scratch"
    scratch.mkdir()
    output = scratch / "out.onnx"
    row = fastest({"cp": case.cp(output), "opsmith": case.cli(output, opset)}, scratch)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            row |= fastest(
                {"peer": partial(peer, case.source, case.inputs, output, opset)}, scratch
            )
    except Exception as error:
        print(f"{case.name}: {peer.__name__} fails with {type(error).__name__}")
        return row
    return row | (judge_results(case, folder, output) if peer is dynamo else {})


def compare(suite, cases):
    """Returns each case's figures."""
    rows = {}
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            row = rows[case] = measure(case, Path(folder))
        cells = (
            f"{name} {value * 1000:.2f} ms" if isinstance(value, float) else f"{name} {value}"
            for name, value in row.items()
        )
        print(f"{case.name:40}{case.megabytes:4.0f} MB", *cells, sep=" | ", flush=True)

    def ratio(what, over, under, megabytes=0):
        large = {case.name: row for case, row in rows.items() if case.megabytes > megabytes}
        ratios = {name: row.get(over, math.nan) / row.get(under, 1) for name, row in large.items()}
        summary(f"{suite}, {what}", ratios)

    peer = PEERS[cases[0].source.suffix][0].__name__
    ratio(f"{peer} / opsmith", "peer", "opsmith")
    ratio(f"{peer} / opsmith, over 100 MB", "peer", "opsmith", 100)
    ratio("run time, ours / dynamo's", "run 18", "run theirs")
    ratio("run time, opset 11 / 18", "run 11", "run 18")
    ratio("nodes, ours / dynamo's after onnxslim", "nodes", "slimmed")
    return rows
