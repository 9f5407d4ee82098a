"""Whatever goes wrong, the old output stays whole or the new one is, and nothing else is left."""

import os
import random
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import CLI, CONVNET, DATA, convert, opsmith, session

FIXTURES = sorted([*DATA.glob("*/*.pt2"), *DATA.glob("*/*_traced.pt")])


def flags_for(source):
    return ["--input", "0:float32[2,3,8,8]"] if source.suffix == ".pt" else []


def test_damaged_archives_give_the_undamaged_result_or_nothing(tmp_path):
    rng = random.Random(0)
    output, damaged = tmp_path / "out", tmp_path / "damaged"
    right = {path: convert(path, output, 18, *flags_for(path)).read_bytes() for path in FIXTURES}
    refused = 0
    for trial in range(1000):
        source = rng.choice(FIXTURES)
        data = bytearray(source.read_bytes())
        if trial % 4 == 0:
            del data[rng.randrange(len(data)) :]
        else:
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        damaged.write_bytes(data)
        output.write_bytes(b"old")
        done = opsmith("convert", damaged, "-o", output, *flags_for(source))
        assert (done.returncode, output.read_bytes()) in ((0, right[source]), (1, b"old")), trial
        refused += done.returncode
    assert refused > 500
    assert len(list(tmp_path.iterdir())) == 2


def test_full_disk(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "out").write_text("old")
    done = opsmith("convert", CONVNET, "-o", tmp_path / "out", preexec_fn=limit_file_size)
    assert done.returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def summing(path, *weights):
    """A model that returns the sum of each weight."""
    names = [f"w{i}" for i in range(len(weights))]
    graph = helper.make_graph(
        [helper.make_node("ReduceSum", [name], [f"{name}_sum"], keepdims=0) for name in names],
        "sums",
        [],
        [
            helper.make_tensor_value_info(f"{name}_sum", onnx.TensorProto.FLOAT, [])
            for name in names
        ],
        list(map(numpy_helper.from_array, weights, names)),
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def stopped_while_writing(source, output):
    """The CLI, paused with its output open. A run that got away is tried again."""
    for _ in range(100):
        output.write_text("old")
        process = subprocess.Popen([CLI, "convert", source, "-o", output], stderr=subprocess.PIPE)
        while process.poll() is None:
            os.kill(process.pid, signal.SIGSTOP)  # send_signal might reap it.
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            opened = [
                fd
                for fd in Path(f"/proc/{process.pid}/fd").iterdir()
                if output.parent in fd.readlink().parents
            ]
            if opened and Path(f"/proc/{process.pid}/io").read_text().count("wchar: 0\n"):
                return process
            process.send_signal(signal.SIGCONT)
    pytest.fail("no run was caught before its first write")


@pytest.mark.parametrize("mishap", ["kill", "shrink", "overwrite"])
def test_mishap_in_the_middle(tmp_path, mishap):
    source = summing(tmp_path / "source.onnx", np.ones(2**23, np.float32))
    (tmp_path / "results").mkdir()
    process = stopped_while_writing(source, tmp_path / "results/out")
    with open(source, "r+b") as file:
        if mishap == "kill":
            process.kill()
        elif mishap == "shrink":
            file.truncate(5000)
        else:
            file.write(b"\x08" * 5000)
    process.send_signal(signal.SIGCONT)
    message = process.communicate()[1].decode()
    if mishap != "kill":
        assert process.returncode == 1
        assert "source.onnx changed while it was read" in message
    assert [path.read_text() for path in (tmp_path / "results").iterdir()] == ["old"]


def test_a_kill_between_renames_never_mixes_models_and_weights(tmp_path):
    ones = np.ones(1000, np.float32)
    old = summing(tmp_path / "old.onnx", ones, 2 * ones)
    new = summing(tmp_path / "new.onnx", np.full(3000, 3, np.float32))
    output, outcomes = tmp_path / "out.onnx", []
    while not outcomes or outcomes[-1] != 0:
        convert(old, output, 13, "--external-data", "always")
        kill = f"inject=rename,renameat,renameat2:signal=KILL:when={len(outcomes) + 1}"
        command = [
            CLI,
            "convert",
            new,
            "-o",
            output,
            "--external-data",
            "always",
            "--ir-version",
            "10",
        ]
        outcomes.append(
            subprocess.run(["strace", "-o", os.devnull, "-e", kill, *command]).returncode
        )
        assert session(output).run(None, {}) in ([1000, 2000], [9000])
    assert len(outcomes) > 2
    assert session(output).run(None, {}) == [9000]


def test_links_and_permissions_of_a_model_with_external_data(tmp_path):
    source = summing(tmp_path / "source.onnx", np.ones(1000, np.float32))
    (tmp_path / "store").mkdir()
    link, target = tmp_path / "link.onnx", tmp_path / "store/model.onnx"
    link.symlink_to("store/model.onnx")
    convert(source, link, 13)
    assert link.is_symlink() and target.exists()
    assert "is a link" in opsmith("convert", source, "-o", link, "--external-data", "always").stderr
    target.chmod(0o600)
    convert(source, target, 13, "--external-data", "always")
    assert (tmp_path / "store/model.onnx.data").stat().st_mode & 0o777 == 0o600


def test_standard_output_that_is_full_or_closed(tmp_path):
    with open("/dev/full", "w") as full:
        assert subprocess.run([CLI, "inspect", CONVNET, "--json"], stdout=full).returncode == 1
    command = [CLI, "convert", CONVNET, "-o", "out", "--depfile", "out.d"]
    subprocess.run(command, cwd=tmp_path, preexec_fn=lambda: os.close(1), check=True)
    assert (tmp_path / "out.d").read_text() == f"out: {CONVNET}\n"


@pytest.mark.parametrize(
    "lacking", ["access", "access,linkat"], ids=["unnamed files", "hard links"]
)
def test_file_system_that_lacks_a_feature(tmp_path, lacking):
    old = summing(tmp_path / "old.onnx", np.ones(1000, np.float32))
    new = summing(tmp_path / "new.onnx", np.full(3000, 3, np.float32))
    (tmp_path / "results").mkdir()
    output = convert(old, tmp_path / "results/out", 13, "--external-data", "always")
    calls = lacking.replace("access", "?access,faccessat")
    strace = ["strace", "-o", tmp_path / "log", "-e", f"inject={calls}:error=EPERM"]
    subprocess.run(
        [*strace, CLI, "convert", new, "-o", output, "--external-data", "always"], check=True
    )
    assert "O_EXCL" in (tmp_path / "log").read_text()
    assert session(output).run(None, {}) == [9000]
    assert sorted(path.name for path in output.parent.iterdir()) == ["out", "out.data"]
