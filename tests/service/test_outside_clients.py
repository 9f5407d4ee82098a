"""The server as a generated Python stub and grpcurl see it."""

import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import json_format, text_format

from harness import CONVNET, ROOT, SERVER, convert, opsmith
from servers import Server, chain, details

EXAMPLE = ROOT / "examples/mlp.txtpb"


def failure(api, stub, **request):
    with pytest.raises(grpc.RpcError) as caught:
        stub.Convert(api.ConvertRequest(**request))
    found = details(api, caught.value)
    assert "google.rpc.RetryInfo" not in found
    return caught.value.code(), api.Diagnostics.FromString(found["opsmith.v1.Diagnostics"])


def test_file(tmp_path, api, stub):
    response = stub.Convert(api.ConvertRequest(file=CONVNET.read_bytes(), options={"opset": 12}))
    assert response.model == convert(CONVNET, tmp_path / "out.onnx", 12).read_bytes()
    assert (response.statistics.opset, response.statistics.ir_version) == (12, 7)
    assert [warning.code for warning in response.warnings] == ["SIZE_ASSUMPTION"]


def test_every_form_of_a_graph_gives_the_same_bytes(tmp_path, api, stub):
    graph = text_format.Parse(EXAMPLE.read_text(), api.Graph())
    model = stub.Convert(api.ConvertRequest(graph=graph)).model
    for form in (
        EXAMPLE.read_bytes(),
        json_format.MessageToJson(graph).encode(),
        graph.SerializeToString(),
    ):
        (tmp_path / "graph").write_bytes(form)
        assert convert(tmp_path / "graph", tmp_path / "out.onnx", 18).read_bytes() == model


def test_status_codes(api, stub):
    graph = text_format.Parse(EXAMPLE.read_text(), api.Graph())
    graph.nodes.add(op="Det", inputs=[{"ref": "x"}], outputs=["volume"], scope="last")
    graph.outputs.append("volume")
    newer = graph.SerializeToString() + b"\xf8\x06\x01"
    for request, status, code in [
        ({}, "INVALID_ARGUMENT", "INVALID_OPTION"),
        ({"file": b""}, "INVALID_ARGUMENT", "EMPTY_FILE"),
        ({"file": newer}, "INVALID_ARGUMENT", "UNSUPPORTED_FORMAT"),
        ({"graph": graph, "options": {"opset": 99}}, "INVALID_ARGUMENT", "INVALID_OPTION"),
        ({"graph": graph, "options": {"opset": 7}}, "FAILED_PRECONDITION", "NOT_IN_OPSET"),
        (
            {"graph": {"inputs": [{"name": "x", "dtype": "bool", "shape": [{}] * 65}]}},
            "RESOURCE_EXHAUSTED",
            "LIMIT_EXCEEDED",
        ),
    ]:
        got, found = failure(api, stub, **request)
        assert (got.name, found.diagnostics[0].code) == (status, code)
    blocker = failure(api, stub, graph=graph, options={"opset": 7})[1].diagnostics[0]
    assert (blocker.op, blocker.module_path, blocker.lowest_opset) == ("onnx::Det", "last", 11)


def test_long_work_list_fits_a_default_client_and_reaches_the_cli_whole(
    tmp_path, api, stub, server
):
    graph = chain(api, [f"aten::missing{i}" for i in range(500)])
    code, found = failure(api, stub, graph=graph)
    assert code == grpc.StatusCode.FAILED_PRECONDITION
    assert found.diagnostics
    assert len(found.diagnostics) + found.omitted == 500
    (tmp_path / "graph").write_bytes(graph.SerializeToString())
    remote = opsmith("convert", tmp_path / "graph", "--server", server).stderr
    assert remote.count("UNKNOWN_OPERATOR") == 500
    assert remote == opsmith("convert", tmp_path / "graph").stderr


def test_full_queue_asks_for_a_retry_and_health_still_answers(api):
    request = api.ConvertRequest(file=chain(api, ["Sin"] * 30_000).SerializeToString())
    with Server("--threads", 1, "--queue", 1) as server:
        calls = [api.ConverterStub(server.channel).Convert.future(request) for _ in range(16)]
        assert opsmith("health", "--server", server.address).returncode == 0
        busy = [call.exception() for call in calls if call.exception()]
        models = {call.result().model for call in calls if not call.exception()}
    assert len(models) == 1
    assert {error.code() for error in busy} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
    assert all("google.rpc.RetryInfo" in details(api, error) for error in busy)


def test_list_operators(api, stub):
    operators = stub.ListOperators(api.ListOperatorsRequest(opset=11)).operators
    supported = {info.name: info.supported for info in operators}
    assert supported["aten::conv2d"] and supported["onnx::LayerNormalization"]
    assert not supported["aten::linalg_eig"] and not supported["onnx::BitCast"]


def grpcurl(*args, request=None):
    data = [] if request is None else ["-d", json.dumps(request)]
    return subprocess.run(
        ["grpcurl", "-plaintext", *data, *args], capture_output=True, text=True, timeout=60
    )


def test_grpcurl_needs_only_reflection(tmp_path, server):
    assert {"opsmith.v1.Converter", "grpc.health.v1.Health"} <= set(
        grpcurl(server, "list").stdout.split()
    )
    assert "SERVING" in grpcurl(server, "grpc.health.v1.Health/Check").stdout
    request = {"file": base64.b64encode(CONVNET.read_bytes()).decode(), "options": {"opset": 13}}
    response = json.loads(grpcurl(server, "opsmith.v1.Converter/Convert", request=request).stdout)
    assert (
        base64.b64decode(response["model"])
        == convert(CONVNET, tmp_path / "out.onnx", 13).read_bytes()
    )
    assert (
        '"code": "EMPTY_FILE"'
        in grpcurl(server, "opsmith.v1.Converter/Convert", request={"file": ""}).stderr
    )


def test_port_in_use(server):
    done = subprocess.run([SERVER, "--listen", server], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"cannot listen on {server}" in done.stderr


def test_default_address():
    assert (
        "127.0.0.1:50051"
        in subprocess.run([SERVER, "--help"], capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize("inspect", [False, True])
def test_many_diagnostics_fit_a_default_client(api, server, inspect):
    graph = chain(api, ["Sin"] * 6000)
    for number, node in enumerate(graph.nodes):
        node.op, node.source_line = "mine::op", f"{number:900}"
    file = graph.SerializeToString()
    header = {"size": len(file), "inspect": inspect}
    request = api.ConvertStreamRequest(header=header, chunks=[{"data": file}])
    with grpc.insecure_channel(server) as channel:
        first = next(api.ConverterStub(channel).ConvertStream(iter([request])))
    listed = first.summary.inspection.opsets[0].blockers if inspect else first.failure.diagnostics
    assert len(listed) < 6000
    assert sum(each.count for each in listed) + first.failure.omitted == 6000


def test_option_of_a_later_release_is_refused(api, stub):
    options = api.ConvertOptions.FromString(b"\xf8\x07\x01")
    code, found = failure(api, stub, file=CONVNET.read_bytes(), options=options)
    assert code == grpc.StatusCode.INVALID_ARGUMENT and "field 127" in found.diagnostics[0].message


@pytest.mark.parametrize("code", ["UNIMPLEMENTED", "DEADLINE_EXCEEDED"])
def test_one_replica_that_is_not_opsmith(tmp_path, server, code):
    class Refuses(grpc.GenericRpcHandler):
        def service(self, _):
            return grpc.stream_stream_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode[code], "no")
            )

    mock = grpc.server(ThreadPoolExecutor(1), [Refuses()])
    both = f"127.0.0.1:{mock.add_insecure_port('127.0.0.1:0')},{server}"
    mock.start()
    try:
        for _ in range(10):
            convert(CONVNET, tmp_path / "out.onnx", 13, "--server", both)
    finally:
        mock.stop(None)


def test_port_that_would_wrap_round(server):
    host, port = server.rsplit(":", 1)
    done = opsmith("health", "--server", f"{host}:{int(port) + 65536}")
    assert done.returncode == 2 and "no such port" in done.stderr
