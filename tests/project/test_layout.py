import re
import subprocess
import sys

from harness import CLI, ROOT

LAYERS = re.findall(r"add_layer\((\w+)", (ROOT / "server/CMakeLists.txt").read_text())
MAY_READ_FILES = {"formats", "engine", "service"}
MAY_USE_GRPC = {"rpc", "service"}


def test_each_folder_includes_only_those_before_it():
    assert sorted(LAYERS) == sorted(
        path.name for path in (ROOT / "server").iterdir() if path.is_dir()
    )
    for index, layer in enumerate(LAYERS):
        forbidden = {*LAYERS[index + 1 :], "client"}
        forbidden |= set() if layer in MAY_READ_FILES else {"formats"}
        forbidden |= set() if layer in MAY_USE_GRPC else {"grpc", "grpcpp"}
        for path in (ROOT / "server" / layer).rglob("*.*"):
            assert not forbidden & set(re.findall(r'#include [<"](\w+)/', path.read_text())), path


def test_every_diagnostic_code_is_documented():
    codes = re.findall(r'"([A-Z_]+)"', (ROOT / "server/base/diagnostic.cc").read_text())
    documented = re.findall(
        r"^\| `([A-Z_]+)`", (ROOT / "docs/diagnostics.md").read_text(), re.MULTILINE
    )
    assert codes
    assert sorted(codes) == sorted(documented)


def test_kernel_table_is_that_of_the_pinned_runtime():
    made = subprocess.run(
        [sys.executable, ROOT / "tools/kernel_gaps.py"], capture_output=True, text=True, check=True
    )
    assert made.stdout == (ROOT / "server/legalize/kernel_gaps.inc").read_text()


def test_operators_page_is_current():
    command = [sys.executable, ROOT / "tools/operators_page.py", CLI]
    made = subprocess.run(command, capture_output=True, text=True, check=True)
    assert made.stdout == (ROOT / "docs/operators.md").read_text()


def test_cli_starts_without_grpc_and_never_searches_the_working_directory():
    tags = subprocess.run(["readelf", "-d", CLI], capture_output=True, text=True, check=True).stdout
    assert "libonnx" in tags and "libgrpc" not in tags
    assert all(
        folder.startswith("/") for folder in re.search(r"path: \[(.*)\]", tags)[1].split(":")
    )
