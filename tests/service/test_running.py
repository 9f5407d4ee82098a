"""Flags, logs, metrics and stopping."""

import re
import subprocess

import grpc
import pytest

from harness import CONVNET, ROOT, SERVER, convert, opsmith
from servers import Server, Stream, chain, eventually


def test_every_flag_has_a_variable_and_is_documented():
    usage = subprocess.run([SERVER, "--help"], capture_output=True, text=True).stdout
    flags = set(re.findall(r"--([a-z-]+)", usage)) - {"help", "version"}
    page = (ROOT / "docs/deployment.md").read_text()
    assert "listen" in flags
    for flag in flags:
        assert f"OPSMITH_SERVER_{flag.upper().replace('-', '_')}" in usage
        assert f"`--{flag}`" in page


def test_flag_overrides_its_variable():
    with Server("--threads", 3, threads="5", memory="100 MB") as server:
        assert re.search(r'with 3 threads","queue":96,"memory":100000000}', server.log.read_text())


@pytest.mark.parametrize("variable", ["THREADS=0", "MEMORY=lots", "MEMORY=512", "LOG_FORMAT=xml"])
def test_bad_variable_is_an_error(variable):
    command = ["env", f"OPSMITH_SERVER_{variable}", SERVER, "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert variable.split("=")[1] in done.stderr


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_log_has_request_ids_and_nothing_of_the_model(api, log_format):
    request = api.ConvertRequest(graph=chain(api, ["secret::layer"]))
    with Server("--log-format", log_format) as server:
        for given in ("build-17", 'x" status=OK'):
            call = api.ConverterStub(server.channel).Convert.future
            error = call(request, metadata=[("x-request-id", given)]).exception()
            used = dict(error.trailing_metadata())["x-request-id"]
            assert "secret" in error.details()
            assert (used == given) == (given == "build-17")
            line = server.log.read_text().splitlines()[-1]
            assert re.search(
                rf"Convert\W+id\W+{used}\W.*FAILED_PRECONDITION.*UNKNOWN_OPERATOR", line
            )
        assert "secret" not in server.log.read_text()


def test_metrics(tmp_path, api):
    ops = [["aten::linalg_eig", "secret::layer"], [f"aten::q{i}" for i in range(210)]]
    with Server() as server:
        convert(CONVNET, tmp_path / "out", 13, "--server", server.address)
        for request in (api.ConvertRequest(graph=chain(api, each)) for each in ops):
            assert api.ConverterStub(server.channel).Convert.future(request).exception()
        server.wait_for_calls(0)
        metrics = server.metrics()
    assert metrics['opsmith_requests_total{method="ConvertStream",status="OK"}'] == 1
    assert metrics['opsmith_requests_total{method="Convert",status="FAILED_PRECONDITION"}'] == 2
    assert metrics['opsmith_bytes_total{direction="received"}'] > CONVNET.stat().st_size
    assert metrics['opsmith_stage_seconds_count{stage="translate"}'] == 3
    assert metrics['opsmith_stage_seconds_count{stage="write"}'] == 1
    assert metrics['opsmith_refusals_total{operator="aten::linalg_eig"}'] == 1
    assert metrics['opsmith_refusals_total{operator="other"}'] == 2
    assert sum(name.startswith("opsmith_refusals") for name in metrics) == 201
    assert "secret" not in str(metrics)
    page = (ROOT / "docs/deployment.md").read_text()
    assert all(
        re.sub(r"(_bucket|_sum|_count)?({.*)?$", "", name) in page
        for name in metrics
        if "opsmith" in name
    )


@pytest.mark.parametrize("drain", [[], ["--drain", 0]])
def test_sigterm_turns_health_off_and_lets_a_call_finish(tmp_path, api, drain):
    file = CONVNET.read_bytes()
    with Server("--health-listen", "127.0.0.1:0", *drain) as server:
        address = server.events("health")[0]["address"] if drain else server.address
        assert opsmith("health", "--server", address).stdout == "SERVING\n"
        stream = Stream(api, server.channel, size=len(file)).push(file[:100])
        server.wait_for_calls(1)
        server.process.terminate()
        eventually(lambda: server.events("stopping"))
        health = opsmith("health", "--server", address)
        model = stream.push(file[100:]).model()
        assert server.process.wait(60) == 0
    assert health.returncode == 3
    assert "NOT_SERVING" in health.stderr
    assert model == convert(CONVNET, tmp_path / "out", 18).read_bytes()


def test_call_that_outlasts_the_grace_is_cut_off(api):
    with Server("--drain", 0, "--grace", 0) as server:
        stream = Stream(api, server.channel, size=100)
        server.wait_for_calls(1)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert stream.call.code().name in ("UNAVAILABLE", "CANCELLED")


def test_address_that_is_taken_or_has_no_such_port(tmp_path):
    with Server(listen=f"unix:{tmp_path}/socket") as first:
        for address in (first.address, "127.0.0.1:99999"):
            command = [SERVER, "--listen", address]
            done = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert done.returncode == 1 and f"cannot listen on {address}" in done.stderr
        assert opsmith("health", "--server", first.address).returncode == 0


def test_health_address_has_no_reflection():
    method = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    with Server("--health-listen", "127.0.0.1:0") as server:
        assert server.channel.stream_stream(method)(iter([])).code().name == "OK"
        with grpc.insecure_channel(server.events("health")[0]["address"]) as probes:
            assert probes.stream_stream(method)(iter([])).code().name == "UNIMPLEMENTED"


def test_escaped_name_fits_the_trailers(api, stub):
    error = stub.Convert.future(
        api.ConvertRequest(graph=chain(api, ["my::" + "\1" * 900]))
    ).exception()
    assert error.code().name == "FAILED_PRECONDITION"
    assert len(error.details()) + sum(len(value) for _, value in error.trailing_metadata()) < 5000
