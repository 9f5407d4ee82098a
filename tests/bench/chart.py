"""The chart of docs/performance.md."""

import matplotlib
from matplotlib.figure import Figure

SERIES = {"peer": "PyTorch's exporter, warm", "opsmith": "opsmith, whole process", "cp": "cp"}


def draw(rows, path):
    """`rows` has the seconds of each case."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "opsmith"})
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for (key, label), marker in zip(SERIES.items(), "so+", strict=True):
        points = [(case.megabytes, row[key]) for case, row in rows.items() if key in row]
        axes.loglog(*zip(*points, strict=True), marker, markersize=5, label=label)
    axes.set(xlabel="Size of the .pt2 file, MB", ylabel="Seconds to convert")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
