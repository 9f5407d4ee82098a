"""The tarball and the wheel, away from the checkout and from conda."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from harness import CONVNET, ROOT, convert


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_self_contained(root):
    system = r"/(ld-linux.*|lib(c|dl|m|pthread|resolv|rt)\.so\.\d)$"
    for binary in [*(root / "bin").iterdir(), root / "lib/opsmith/libopsmith-remote.so"]:
        assert os.fsencode(ROOT / ".tools") not in binary.read_bytes()[:65536]
        for path in re.findall(r"=> (.*?)(?: \(|$)", call("ldd", binary, env={}), re.MULTILINE):
            assert Path(path).resolve().is_relative_to(root) or re.search(system, path)


def test_tarball(tmp_path, server):
    level = "CPACK_ARCHIVE_COMPRESSION_LEVEL=1"
    call("cpack", "-B", tmp_path, "-D", level, cwd=ROOT / "build")
    (tarball,) = tmp_path.glob("opsmith-*-linux-*.tar.gz")
    call("tar", "xf", tarball, cwd=tmp_path)
    root = (tmp_path / tarball.name.removesuffix(".tar.gz")).rename(tmp_path / "é $a #b")
    assert_self_contained(root)
    (tmp_path / "link").symlink_to(root / "bin/opsmith")
    call(tmp_path / "link", "convert", CONVNET, "-o", tmp_path / "got", "--opset", "13", env={})
    assert (tmp_path / "got").read_bytes() == convert(CONVNET, tmp_path / "want", 13).read_bytes()
    assert "--listen" in call(root / "bin/opsmith-server", "--help", env={})
    assert call(tmp_path / "link", "health", "--server", server, env={}) == "SERVING\n"


def test_wheel(tmp_path, prefix):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "client/python", source / "client/python")
    for name in ("setup.py", "pyproject.toml", "README.md", "CMakeLists.txt"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip"]
    packing = os.environ | {"OPSMITH_PREFIX": str(prefix)}
    call(*pip, "wheel", "--no-index", "--no-build-isolation", source, cwd=tmp_path, env=packing)
    (wheel,) = tmp_path.glob("opsmith-*-py3-none-manylinux_2_34_*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    scripts = tmp_path / "venv/bin"
    call(*pip, "--python", scripts / "python", "install", "--no-index", wheel)

    (package,) = tmp_path.glob("venv/lib/python*/site-packages/opsmith")
    assert (package / "py.typed").exists()
    assert_self_contained(package / "_native")
    alone = {"cwd": tmp_path, "env": {}}
    call(scripts / "opsmith", "convert", CONVNET, "-o", "cli", "--opset", "13", **alone)
    (tmp_path / "opsmith/v1").mkdir(parents=True)  # Where a user's generated stubs would be.
    code = "import sys, opsmith, opsmith.v1; opsmith.convert(sys.argv[1], 'python', opset=13)"
    call(scripts / "python", "-c", code, CONVNET, **alone)
    want = convert(CONVNET, tmp_path / "want", 13).read_bytes()
    assert (tmp_path / "cli").read_bytes() == (tmp_path / "python").read_bytes() == want
