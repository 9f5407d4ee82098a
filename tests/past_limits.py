"""Inputs past each limit of docs/limits.md, by a part of the message that refuses them."""

import io
import json
import resource
import struct

import onnx.parser
import torch

import native
from archives import entries_of, rewritten, zipped
from harness import CONVNET, DATA
from servers import Server, Stream

TRACED = DATA / "torch-2.14.1/convnet_traced.pt"
PROGRAM = "models/model.json"
MEMORY_CAP = 10**9
BUDGET = 700 * 10**6  # Enough that each file meets its own limit first.


def model(text, functions="", opset=17):
    imports = f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{imports} {text} {functions}").SerializeToString()


def nested_functions(count, calls, last="Neg(v0)"):
    head = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    bodies = [
        " ".join(f"v{j + 1} = local.f{i + 1}(v{j})" for j in range(calls)) for i in range(count)
    ]
    bodies.append(f"v{calls} = {last}")
    functions = [f"{head} f{i} (v0) => (v{calls}) {{ {body} }}" for i, body in enumerate(bodies)]
    return model("net (float x) => (float y) { y = local.f0(x) }", "\n".join(functions))


def nested_branches(depth):
    body = "y0 = Neg(x)"
    for i in range(depth):
        other = f"b () => (float z{i}) {{ z{i} = Abs(x) }}"
        inner = f"a () => (float y{i}) {{ {body} }}"
        body = f"y{i + 1} = If(c) <then_branch = {inner}, else_branch = {other}>"
    return model(f"net (float x, bool c) => (float y{depth}) {{ {body} }}")


def many_nodes():
    graph = onnx.GraphProto(node=[onnx.NodeProto(op_type="Neg")]).SerializeToString()
    # Any length-delimited field serves to frame the graph, whose own number is 7.
    framed = onnx.TensorProto(raw_data=graph * 1_000_001).SerializeToString()
    return model("net () => () {}") + b"\x3a" + framed[1:]


def many_entries(count=500_001):
    entry = struct.pack("<4s24xH16x", b"PK\1\2", 1) + b"a"
    size = count * len(entry)
    directory = struct.pack("<4sQ12x4Q", b"PK\6\6", 44, count, count, size, 4)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, 4 + size, 1)
    end = b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2)
    return b"PK\3\4" + entry * count + directory + locator + end


def claiming(suffix, size):
    """The bundled model, compressed, with one entry said to inflate to `size` bytes."""
    entries = entries_of(CONVNET)
    data = bytearray(zipped(entries, method=8))
    name = next(name for name in entries if name.endswith(suffix))
    struct.pack_into("<I", data, data.rindex(name.encode()) - 22, size)
    return bytes(data)


def graph(nodes, shape=(4,)):
    inputs = [native.typed("x", "float32", *shape)]
    return json.dumps(native.block(inputs, nodes, "y") | {"opset": 18}).encode()


def script(*lines):
    body = "".join(f"    {line}\n" for line in lines).encode()
    head = b"    input: Tensor) -> Tensor:\n"
    return rewritten(TRACED, ".py", lambda code: code.replace(head, head + body))


def size_arithmetic(op, count):
    """Applies `op` again and again, each time with the sum of two of the input's sizes."""
    nodes = [native.node("aten::sym_size.int", ["x", i], f"s{i}") for i in range(2 * 12)]
    nodes.append(native.node("operator::add", ["s0", 1], "v0"))
    for i in range(count):
        pair = [f"s{(2 * i + j) % 24}" for j in (0, 1)]
        nodes.append(native.node("operator::add", pair, f"sum{i}"))
        nodes.append(native.node(op, [f"v{i}", f"sum{i}"], f"v{i + 1}"))
    nodes.append(native.node("aten::add", ["x", f"v{count}"], "y"))
    return graph(nodes, [f"n{i}" for i in range(24)])


def with_repeated_weight(count):
    """A sum with a buffer that repeats one element."""

    class Sum(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", torch.ones(1).expand(count))

        def forward(self, x):
            return x + self.weight

    file = io.BytesIO()
    torch.export.save(torch.export.export(Sum(), (torch.ones(1),)), file)
    return file.getvalue()


def nested_result(depth):
    def nest(text):
        program = json.loads(text)
        signature = program["graph_module"]["module_call_graph"][0]["signature"]
        version, tree = json.loads(signature["out_spec"])
        for _ in range(depth):
            tree = {"type": "builtins.list", "context": "null", "children_spec": [tree]}
        signature["out_spec"] = json.dumps([version, tree])
        return json.dumps(program).encode()

    return rewritten(CONVNET, PROGRAM, nest)


def write_through_views(count):
    views = [native.node("aten::t", [f"v{i}" if i else "x"], f"v{i + 1}") for i in range(count)]
    return graph([*views, native.node("aten::relu_", [f"v{count}"], "y")], (2, 2))


def writes_to_possible_views(count):
    nodes = []
    for i in range(count):
        nodes.append(native.node("aten::contiguous", [f"w{i}" if i else "x"], f"v{i}"))
        nodes.append(native.node("aten::relu_", [f"v{i}"], f"w{i + 1}"))
    return graph([*nodes, native.node("aten::neg", [f"w{count}"], "y")])


def nested_loops(depth, *body):
    loops = ("  " * i + f"for i{i} in range(1000):" for i in range(depth))
    return script(*loops, *("  " * depth + line for line in body))


PAST_LIMITS = {
    "over 500000 entries": many_entries,
    "compressed entries hold over": lambda: claiming("weight_0", 2**30 + 1),
    "model.json has over 536870912 bytes": lambda: claiming(PROGRAM, 2**29 + 1),
    "nested over 256 deep": lambda: rewritten(
        CONVNET, PROGRAM, lambda _: b"[" * 10**6 + b"]" * 10**6
    ),
    "over 4000000 opcodes": lambda: rewritten(
        TRACED, "data.pkl", lambda _: b"\x80\x02" * 4_000_001
    ),
    "bytes of code": lambda: script("#" * 2**25),
    "nested over 100 deep": lambda: script("y = " + "(" * 10**5),
    "nested over 400 deep": lambda: script("y = (self).forward(input, )"),
    "takes over 4000000 steps": lambda: nested_loops(3, "pass"),
    "gives over 500000 values": lambda: nested_loops(3, "input = torch.neg(input)"),
    "a tensor has over 1099511627776 bytes": lambda: with_repeated_weight(2**38 + 1),
    "results are nested over 100 deep": lambda: nested_result(101),
    "over 256 views": lambda: write_through_views(5000),
    "tensors that may be views": lambda: writes_to_possible_views(5000),
    "inline to over 536870912 bytes": lambda: nested_functions(
        5, 4, f'Constant <value_string = "{"a" * 2**20}"> ()'
    ),
    "graphs are nested over 24 deep": lambda: nested_branches(25),
    "a function calls itself": lambda: nested_functions(30, 1),
    "1000000 nodes; split": lambda: nested_functions(20, 4),
    "the graph has over 1000000 nodes": many_nodes,
    "over 64 axes": lambda: graph([native.node("Neg", ["x"], "y")], (1,) * 65),
    "over 65536 results": lambda: graph([native.node("aten::split", ["x", 1], "y")], (10**9,)),
    "overflows 64 bits": lambda: graph([native.node("aten::flatten", ["x"], "y")], (2**32,) * 3),
    "over 1024 terms": lambda: size_arithmetic("operator::mul", 12),
    "or 64 levels": lambda: size_arithmetic("operator::floordiv", 70),
    "exponent is over 64": lambda: graph(
        [
            native.node("aten::sym_size.int", ["x", 0], "n"),
            native.node("operator::pow", ["n", 65], "power"),
            native.node("aten::add", ["x", "power"], "y"),
        ],
        ["n"],
    ),
    "over 128 entries": lambda: model(
        "net (float[n] x, int64[129] s) => (float[?] y) { y = CenterCropPad(x, s) }", opset=18
    ),
    "too large a matrix": lambda: model(
        "net (float[1, 9973, 2] x) => (float[1, 9973, 2] y) { y = DFT(x) }"
    ),
    "at most 4 axes": lambda: model(
        "net (float[1, 1, 2, 2, 2, 2, 2] x, float[1, 2, 2, 2, 2, 2, 5] g) => "
        "(float[1, 1, 2, 2, 2, 2, 2] y) { y = GridSample(x, g) }",
        opset=20,
    ),
}


def rule(name, body):
    return f'<domain: "my", opset_import: ["": 18, "my": 1]> {name} (v0) => (y) {{ {body} }}\n'


def nested_rules(count, calls):
    def body(i):
        chain = " ".join(f"v{j + 1} = my.f{i + 1}(v{j})" for j in range(calls - 1))
        return f"{chain} y = my.f{i + 1}(v{calls - 1})"

    last = rule(f"f{count}", "y = Neg(v0)")
    return "".join(rule(f"f{i}", body(i)) for i in range(count)) + last


RULES_PAST_LIMITS = {
    "over 16777216 bytes": lambda: " " * (2**24 + 1),
    "over 4096 rules": lambda: "".join(rule(f"f{i}", "y = Neg(v0)") for i in range(4097)),
    "brackets are nested over 100 deep": lambda: "f (" + "seq(" * 100_000,
    "each other over 24 deep": lambda: nested_rules(30, 1),
    "or give over 200000 nodes": lambda: nested_rules(20, 4),
}
MESSAGES = [*PAST_LIMITS, *RULES_PAST_LIMITS]


def arguments(folder, message):
    """Writes the files, and gives what follows `opsmith convert`."""
    source = folder / "model"
    if message in RULES_PAST_LIMITS:
        source.write_bytes(graph([native.node("my::f0", ["x"], "y")]))
        (folder / "rules").write_text(RULES_PAST_LIMITS[message]())
        return [source, "--rules", folder / "rules"]
    source.write_bytes(data := PAST_LIMITS[message]())
    flags = ["--input", "0:float32[1,3,8,8]"] if b"constants.pkl" in data else []
    return [source, "--opset", 16, *flags]


def unary(api, **request):
    request = api.ConvertRequest(**request)
    return lambda channel: api.ConverterStub(channel).Convert.future(request).exception()


def stream(api, **header):
    return lambda channel: Stream(api, channel, **header).error()


# Each gives a function from a channel to the call's error.
CALLS_PAST_LIMITS = {
    "over 1099511627776 bytes": lambda api: stream(api, size=2**40 + 1),
    "over 10000 files": lambda api: stream(api, external_files=[{"location": "a"}] * 10_001),
    "raise its --memory": lambda api: stream(api, size=6 << 30),
    str(BUDGET // 4): lambda api: unary(api, file=bytes(BUDGET // 4)),
    "fit in one message": lambda api: unary(api, file=with_repeated_weight(2**29)),
}


def confined_server():
    server = Server("--memory", BUDGET, "--threads", 1)
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    return server


def confine():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 6))  # Stops a runaway; it is no measurement.
