"""A server with too much to do, and the CLI's patience with it."""

import os
import pty
import socket
import subprocess
from contextlib import ExitStack, suppress

import grpc
import pytest

from harness import CLI, CONVNET, convert, opsmith
from servers import Server, Stream, chain, details, eventually, first_diagnostic, memory_of

MIB = 1 << 20
RESERVED = "opsmith_memory_reserved_bytes"


@pytest.fixture
def small():
    with Server("--memory", "64MiB", "--threads", 1) as server:
        yield server


def hold_memory(api, server, size):
    stream = Stream(api, server.channel, size=size + 1).push(bytes(size))
    eventually(lambda: server.metrics()[RESERVED] > size)
    return stream


def test_push_that_can_never_fit_is_refused_before_its_first_byte(api, small):
    error = Stream(api, small.channel, size=6 << 30).call.exception()
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert first_diagnostic(api, error).code == "LIMIT_EXCEEDED"
    assert "google.rpc.RetryInfo" not in details(api, error)


def test_push_that_does_not_fit_now_is_told_to_retry(api, small):
    holder = hold_memory(api, small, 40 * MIB)
    error = Stream(api, small.channel, size=40 * MIB).call.exception()
    assert first_diagnostic(api, error).code == "BUSY"
    assert "google.rpc.RetryInfo" in details(api, error)
    holder.call.cancel()
    eventually(lambda: small.metrics()[RESERVED] == 0)


def test_small_request_that_takes_much_memory_is_stopped(tmp_path, api, small):
    nodes = api.Graph(nodes=[{}]).SerializeToString() * 900_000
    as_field = api.ConvertRequest(file=nodes).SerializeToString()
    as_graph = bytes([as_field[0] - 8]) + as_field[1:]
    as_text = api.ConvertRequest(file=b"nodes{}" * 900_000).SerializeToString()
    before = memory_of(small.process)
    for request in (as_field, as_graph, as_text):
        error = (
            small.channel.unary_unary("/opsmith.v1.Converter/Convert").future(request).exception()
        )
        assert "raise its --memory" in error.details()
        eventually(lambda: small.metrics()[RESERVED] == 0)
    assert memory_of(small.process) - before < 2 * 64 * MIB
    convert(CONVNET, tmp_path / "out", 13, "--server", small.address)


def test_stalled_streams_hold_no_thread(tmp_path, api, small):
    stalled = [Stream(api, small.channel, size=1000).push(b"PK") for _ in range(100)]
    small.wait_for_calls(100)
    convert(CONVNET, tmp_path / "out", 13, "--server", small.address)
    assert all(stream.call.is_active() for stream in stalled)


def test_stalled_stream_is_dropped(api):
    with Server("--idle-timeout", 1) as server:
        assert Stream(api, server.channel, size=1000).call.code() == grpc.StatusCode.CANCELLED
        event = eventually(lambda: server.events("ConvertStream"))[0]
        assert event["cause"] == "stalled" and "127.0.0.1" in event["peer"]


def test_stalled_stream_does_not_hold_up_stopping(api):
    with Server("--idle-timeout", 2, "--grace", 3600) as server:
        stream = Stream(api, server.channel, size=1000)
        server.wait_for_calls(1)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert stream.call.code() == grpc.StatusCode.CANCELLED


def test_cli_waits_for_a_busy_server(tmp_path, api, small):
    (tmp_path / "graph").write_text(str(chain(api, ["Sin"])) + " " * 30 * MIB)
    holder = hold_memory(api, small, 40 * MIB)
    command = ["convert", tmp_path / "graph", "--server", small.address]
    hasty = opsmith(*command, "--timeout", 0.2)
    assert hasty.returncode == 3
    with subprocess.Popen([CLI, *command]) as patient:
        eventually(lambda: len(small.events("ConvertStream")) >= 3)
        holder.call.cancel()
    assert patient.returncode == 0
    calls = small.events("ConvertStream")
    assert {call.get("code") for call in calls if call["id"] == calls[-1]["id"]} == {"BUSY", None}


@pytest.mark.parametrize("status", ["CANCELLED", "DEADLINE_EXCEEDED"])
def test_work_stops_with_its_call(api, status):
    request = api.ConvertRequest(file=chain(api, ["Sin"] * 20_000).SerializeToString())
    with Server("--threads", 1) as server:
        stub = api.ConverterStub(server.channel)
        server.channel.unary_unary("/grpc.health.v1.Health/Check")(b"")
        calls = [
            stub.Convert.future(request, timeout=None if status == "CANCELLED" else 0.2)
            for _ in range(24)
        ]
        if status == "CANCELLED":
            eventually(lambda: server.metrics()["opsmith_queue_depth"] > 8)
            for call in calls:
                call.cancel()
        assert status in {call.code().name for call in calls}
        server.wait_for_calls(0)
        metrics = server.metrics()
    assert metrics['opsmith_stage_seconds_count{stage="write"}'] < 20
    assert metrics[RESERVED] == 0


def test_timeout_and_progress_bar(tmp_path):
    terminal, device = pty.openpty()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = "{}:{}".format(*silent.getsockname())
        command = ["convert", CONVNET, "-o", tmp_path / "out", "--server", address, "--timeout"]
        status = subprocess.run([CLI, *command, "1.2"], stderr=device).returncode
        piped = opsmith(*command, 0.7)
    os.close(device)
    shown = b""
    with suppress(OSError):
        while part := os.read(terminal, 4096):
            shown += part
    os.close(terminal)
    bar, _, message = shown.decode().rpartition("\r\x1b[K")
    assert (status, piped.returncode) == (3, 3)
    assert "converting [" in bar
    assert message.startswith("error:") and "in 1.2 s; retry, or raise --timeout" in message
    assert piped.stderr.startswith("error:")
    for wrong in ("0", "-1", "nan", "soon"):
        assert opsmith(*command, wrong).returncode == 2


@pytest.mark.parametrize("scheme", ["", "ipv4:"])
def test_calls_spread_over_replicas_and_pass_a_dead_one(scheme):
    with ExitStack() as stack:
        replicas = [stack.enter_context(Server()) for _ in range(3)]
        replicas[0].process.kill()
        replicas[0].process.wait()
        address = scheme + ",".join(replica.address for replica in replicas)

        def both_were_called():
            assert opsmith("ops", "Relu", "--server", address).returncode == 0
            return all(replica.events("ListOperators") for replica in replicas[1:])

        eventually(both_were_called)


def test_cli_names_a_message_that_is_too_large(tmp_path):
    (tmp_path / "rules").write_text(" " * 9 * MIB)
    with Server("--memory", "32MiB") as server:
        flags = ["--rules", tmp_path / "rules", "--server", server.address]
        done = opsmith("convert", CONVNET, "-o", tmp_path / "out", *flags)
    assert done.returncode == 1
    assert "raise its --memory [LIMIT_EXCEEDED]" in done.stderr


def test_cli_outlasts_full_buffers(tmp_path, api, small):
    own = [("grpc.use_local_subchannel_pool", 1)]
    request = api.ConvertRequest(file=b"\xff" * 15 * MIB)
    with ExitStack() as stack:
        channels = [
            stack.enter_context(grpc.insecure_channel(small.address, own)) for _ in range(4)
        ]
        for channel in channels:
            grpc.channel_ready_future(channel).result()
        calls = [api.ConverterStub(channel).Convert.future(request) for channel in channels]
        assert all(call.exception() for call in calls)
    convert(CONVNET, tmp_path / "out", 13, "--server", small.address)


def test_one_caller_at_a_time_needs_no_queue(api):
    with Server("--threads", 1, "--queue", 0) as server:
        stub = api.ConverterStub(server.channel)
        for _ in range(1000):
            assert stub.ListOperators(api.ListOperatorsRequest(name="Relu")).operators


def test_health_passes_a_silent_replica(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = "{}:{},{}".format(*silent.getsockname(), server)
        for _ in range(4):
            assert opsmith("health", "--server", both, "--timeout", 2).returncode == 0
