"""An input past a limit is refused by name, under a cap on memory, and the server goes on."""

import subprocess

import pytest

import native
from harness import CLI, CONVNET, convert, opsmith
from past_limits import (
    CALLS_PAST_LIMITS,
    MESSAGES,
    arguments,
    confine,
    confined_server,
    graph,
    model,
)


@pytest.fixture
def confined():
    with confined_server() as server:
        yield server


@pytest.mark.parametrize("message", MESSAGES)
def test_limit(tmp_path, confined, message):
    words = arguments(tmp_path, message)
    here = opsmith("convert", *words, preexec_fn=confine)
    there = opsmith("convert", *words, "--server", confined.address)
    for done in (here, there):
        assert done.returncode == 1, done.stderr
        assert message in done.stderr and "LIMIT_EXCEEDED" in done.stderr
    convert(CONVNET, tmp_path / "next.onnx", 13, "--server", confined.address)


@pytest.mark.parametrize("message", CALLS_PAST_LIMITS)
def test_limit_of_a_call(tmp_path, api, confined, message):
    error = CALLS_PAST_LIMITS[message](api)(confined.channel)
    assert error.code().name == "RESOURCE_EXHAUSTED" and message in error.details()
    convert(CONVNET, tmp_path / "next.onnx", 13, "--server", confined.address)


def test_standard_input_takes_memory_as_it_comes():
    piped = [CLI, "convert", "-"]
    small = subprocess.run(
        piped, input=CONVNET.read_bytes(), capture_output=True, preexec_fn=confine
    )
    assert small.returncode == 0, small.stderr


@pytest.mark.parametrize(
    ("cap", "message"), [(None, "has over 2147483647 bytes"), (confine, "does not fit in memory")]
)
def test_endless_standard_input(cap, message):
    with open("/dev/zero", "rb") as endless:
        done = opsmith("convert", "-", stdin=endless, preexec_fn=cap)
    assert done.returncode == 1
    assert f"standard input {message}" in done.stderr and "LIMIT_EXCEEDED" in done.stderr


def test_large_file_on_standard_input_is_refused_unread(tmp_path):
    with open(tmp_path / "model", "wb+") as sparse:
        sparse.truncate(2**31)
        done = opsmith("convert", "-", stdin=sparse, preexec_fn=confine)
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


def test_blocker_that_no_opset_lifts_costs_no_translation_at_each(tmp_path):
    chain = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(80_000))
    head = "net (float v0, string s) => (float v80000, string t)"
    (tmp_path / "model").write_bytes(model(f"{head} {{ {chain} t = Add(s, s) }}"))
    done = opsmith("convert", tmp_path / "model", "--opset", 7, preexec_fn=confine)
    assert done.returncode == 1 and "UNSUPPORTED_USE" in done.stderr, done.stderr
