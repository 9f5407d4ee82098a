"""Measures opsmith beside its peers and `cp`. docs/performance.md has the method."""

import argparse
import logging
import tempfile
import warnings
from pathlib import Path

import torch

import cases
import chart
import engine
import interfaces
import peers
from harness import ROOT
from servers import generate_api

PARTS = ["start", "stages", "interfaces", "peers", "growth", "limits"]

parser = argparse.ArgumentParser("./dev bench", description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument(
    "--suite",
    type=Path,
    action="append",
    help="in place of the built-in models, a folder of NAME/model.* with NAME/run0.npz",
)
parser.add_argument("--chart", type=Path, help="draw the .pt2 models' times to this SVG file")
args = parser.parse_args()

warnings.simplefilter("ignore")
logging.disable(logging.ERROR)
torch.set_num_threads(1)
folders = args.suite or cases.own_suites(ROOT / "build/bench")
suites = {"/".join(folder.parts[-2:]): cases.cases_in(folder) for folder in folders}
if not all(suites.values()):
    parser.error("a suite has no NAME/run0.npz")
smallest = [min(suite, key=lambda case: case.megabytes) for suite in suites.values()]
large = [case for suite in suites.values() for case in suite if case.megabytes > 300]

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    api = generate_api(folder)
    if "start" in args.only:
        engine.start_up(folder)
    if "stages" in args.only:
        engine.stages(folder, smallest)
    if "interfaces" in args.only:
        interfaces.compare(api, smallest + large + cases.native_cases(api, folder))
    if "peers" in args.only:
        peers.warm_up(folder)
        rows = {}
        for title, suite in suites.items():
            rows |= peers.compare(title, suite)
        if args.chart:
            chart.draw({k: row for k, row in rows.items() if k.source.suffix == ".pt2"}, args.chart)
    if "growth" in args.only:
        engine.growth(folder)
    if "limits" in args.only:
        engine.limits(api, folder)
