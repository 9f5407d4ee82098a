"""Runs libFuzzer targets, seeded from the project's own files.

    ./dev fuzz [--seconds N] [--seeds FOLDER] [TARGET ...]

The corpora and the findings stay in build/fuzz/. `./dev test --basetemp FOLDER` leaves a few
thousand models in FOLDER, which make good further seeds.
"""

import argparse
import hashlib
import os
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build/fuzz"
LONGEST = 48_000
# Each target, with the endings of the files that seed it.
TARGETS = {
    "archive": (".pt2", ".pt"),
    "pickle": (".pt2", ".pt"),
    "program": (".pt2",),
    "sizes": (".pt2",),
    "script": (".pt",),
    "onnx": (".onnx",),
    "native": (".json", ".txtpb", ".binpb"),
    "recipes": (),
}
# 4 x 4 float32 from the first 64 bytes of file 0: transposed, and scaled by row.
RECIPE = bytes.fromhex("0a021840 1001 1801 22020404 2a020208 3210") + struct.pack("<4f", 1, 2, 3, 4)


def seeds(target, folders):
    if target == "recipes":
        yield RECIPE
    paths = (path for folder in folders for path in folder.rglob("*"))
    for path in (path for path in paths if path.suffix in TARGETS[target] and path.is_file()):
        if path.stat().st_size > (LONGEST if target != "sizes" else 100 * LONGEST):
            continue
        if target != "sizes":
            yield path.read_bytes()
        elif zipfile.is_zipfile(path):
            yield from re.findall(rb'"expr_str": "([^"]*)"', path.read_bytes())


def fuzz(target, seconds, folders):
    corpus, fresh = WORK / "corpus" / target, WORK / "seeds" / target
    for folder in (corpus, fresh):
        folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds(target, folders):
        (fresh / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-max_len={LONGEST}", "-timeout=20", "-mutate_depth=3"]
    flags += [
        "-entropic_scale_per_exec_time=1",
        "-rss_limit_mb=3000",
        f"-artifact_prefix={WORK}/{target}-",
    ]
    with open(WORK / f"{target}.log", "w+", errors="replace") as log:
        command = [WORK / "bin/fuzzer", *flags, corpus, fresh]
        done = subprocess.run(command, stderr=log, env=os.environ | {"OPSMITH_FUZZ": target})
        log.seek(0)
        last = re.findall(r"#(\d+)\s+\w+\s+cov: (\d+)", log.read()) or [("0", "0")]
    verdict = "nothing found" if done.returncode == 0 else f"see {log.name}"
    print(f"{target}: {last[-1][0]} runs, {last[-1][1]} edges, {verdict}", flush=True)
    return done.returncode == 0


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", default=list(TARGETS))
parser.add_argument("--seconds", type=int, default=600)
parser.add_argument("--seeds", type=Path, action="append", default=[])
args = parser.parse_args()
own = [ROOT / "tests/data", ROOT / "examples"]
results = [fuzz(target, args.seconds, own + args.seeds) for target in args.targets]
sys.exit(0 if all(results) else 1)
