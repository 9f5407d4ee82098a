"""An input past a limit is refused by name, under a cap on memory, and the server goes on."""

import subprocess

import grpc
import pytest

import native
from harness import CLI, CONVNET, convert, opsmith
from past_limits import MESSAGES, arguments, confine, graph, with_repeated_weight
from servers import Stream, first_diagnostic


@pytest.mark.parametrize("message", MESSAGES)
def test_limit(tmp_path, server, message):
    words = arguments(tmp_path, message)
    here = opsmith("convert", *words, preexec_fn=confine)
    there = opsmith("convert", *words, "--server", server)
    for done in (here, there):
        assert done.returncode == 1, done.stderr
        assert message in done.stderr and "LIMIT_EXCEEDED" in done.stderr
    convert(CONVNET, tmp_path / "next.onnx", 13, "--server", server)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"size": 2**40 + 1}, "over 1099511627776 bytes"),
        ({"external_files": [{"location": "a"}] * 10_001}, "over 10000 files"),
    ],
)
def test_limit_of_a_stream(tmp_path, api, shared_server, header, message):
    error = Stream(api, shared_server.channel, **header).error()
    assert first_diagnostic(api, error).code == "LIMIT_EXCEEDED" and message in error.details()
    convert(CONVNET, tmp_path / "next.onnx", 13, "--server", shared_server.address)


def test_answer_too_large_for_a_message(api, stub):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Convert(api.ConvertRequest(file=with_repeated_weight(2**29)))
    assert "fit in one message" in caught.value.details()
    assert stub.Convert(api.ConvertRequest(file=CONVNET.read_bytes())).model


def test_standard_input_takes_memory_as_it_comes():
    piped = [CLI, "convert", "-"]
    small = subprocess.run(
        piped, input=CONVNET.read_bytes(), capture_output=True, preexec_fn=confine
    )
    assert small.returncode == 0, small.stderr
    with open("/dev/zero", "rb") as endless:
        done = opsmith("convert", "-", stdin=endless)
    assert done.returncode == 1
    assert "standard input has over 2147483647 bytes" in done.stderr


@pytest.mark.parametrize(("start", "message"), [(b"\x08", "over 2 GiB"), (b"{", "in binary")])
def test_file_too_large_to_parse(tmp_path, start, message):
    with open(tmp_path / "model", "wb") as sparse:
        sparse.write(start)
        sparse.truncate(2**31 + 1)
    done = opsmith("convert", tmp_path / "model", preexec_fn=confine)
    assert done.returncode == 1
    assert message in done.stderr


def test_huge_constant_is_left_to_the_runtime(tmp_path):
    nodes = [
        native.node("aten::ones", [[10**6, 10**6]], "ones"),
        native.node("aten::neg", ["ones"], "negated"),
        native.node("aten::add", ["x", "negated"], "y"),
    ]
    (tmp_path / "model").write_bytes(graph(nodes, (1,)))
    assert opsmith("convert", tmp_path / "model", preexec_fn=confine).returncode == 0
    assert (tmp_path / "model.onnx").stat().st_size < 1000
