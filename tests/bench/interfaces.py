"""Each way to call opsmith, from file to file, beside `cp`."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import opsmith
from servers import Server, Stream, memory_of
from timing import fastest, summary

OPSET = 18


def unary(api, server, source, options, output):
    request = api.ConvertRequest(file=source.read_bytes(), options=options)
    output.write_bytes(api.ConverterStub(server.channel).Convert(request).model)


def stream(api, server, source, options, output):
    """A plain client, which sends and receives every byte."""
    call = Stream(api, server.channel, size=source.stat().st_size, options=options)
    call.push(source.read_bytes()).requests.put(None)
    with output.open("wb") as file:
        file.writelines(piece.data for response in call.call for piece in response.pieces)


def peak_heap(convert):
    """Samples the memory that no file backs, since the mapped source is the page cache's."""
    peak, quiet = 0, subprocess.DEVNULL
    with subprocess.Popen(*convert.args, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            peak = max(peak, memory_of(process, "RssAnon"))
    assert process.returncode == 0
    return peak / 1e6


def measure(api, case, scratch):
    output, inputs = scratch / "out.onnx", case.input_types
    with Server() as server:
        local, remote = case.cli(output, OPSET), case.cli(output, OPSET, "--server", server.address)
        steps = {
            "cp": case.cp(output),
            "CLI": local,
            "--server": remote,
            "Python": partial(opsmith.convert, case.source, output, opset=OPSET, inputs=inputs),
        }
        times = fastest(steps, scratch)
        heaps = {"CLI": peak_heap(local), "--server": peak_heap(remote)}
        heaps["server"] = memory_of(server.process) / 1e6  # All of it, libraries included.
        arguments = api, server, case.source, {"opset": OPSET, "inputs": inputs}, output
        whole = {call.__name__: partial(call, *arguments) for call in (unary, stream)}
        times |= fastest(whole, scratch, seconds=1)
        times["of unary, in the server"] = (
            min(call["ms"] for call in server.events("Convert")) / 1000
        )
        return times, heaps


def compare(api, cases):
    large = {}
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            times, heaps = measure(api, case, Path(scratch))
        name = case.name + case.source.suffix
        cells = [f"{way} {seconds * 1000:.0f} ms" for way, seconds in times.items()]
        cells.append("heap: " + ", ".join(f"{way} {size:.0f} MB" for way, size in heaps.items()))
        print(f"{name:40}{case.megabytes:4.0f} MB", *cells, sep=" | ", flush=True)
        if case.megabytes > 300:
            large[name] = times
    for way in ("CLI", "--server", "Python", "unary", "stream"):
        summary(f"over 300 MB, {way} / cp", {name: t[way] / t["cp"] for name, t in large.items()})
