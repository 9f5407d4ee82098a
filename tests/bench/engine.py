"""What does not depend on weights: start-up, the stages, the pool, growth and refusals."""

import json
import re
import resource
import subprocess
import time

import past_limits
from harness import CLI, CONVNET, ROOT, opsmith
from long_graphs import WRITERS
from timing import command, fastest, summary

CHAIN_INPUT = "0:float32[4]"


def start_up(folder):
    (folder / "idle.c").write_text("void _exit(int); int main() { _exit(0); }")
    libraries = re.findall(r"=> (\S+)", command("ldd", CLI)().stdout.decode())
    search = f"-Wl,--no-as-needed,-rpath,{ROOT}/.tools/build/lib"
    command("gcc", folder / "idle.c", search, *libraries, "-o", folder / "idle")()
    (scratch := folder / "scratch").mkdir()
    steps = {
        "idle": command(folder / "idle"),
        "convert": command(CLI, "convert", CONVNET, "-o", scratch / "out.onnx"),
    }
    idle, convert = (1000 * each for each in fastest(steps, scratch, rounds=100).values())
    print(
        f"== a tiny model: {convert:.1f} ms, {convert - idle:.1f} ms over only linking", flush=True
    )


def benchmarks(source, inputs):
    """The fastest of five repetitions of each of Google Benchmark's runs, by name."""
    flags = {"format": "json", "repetitions": 5, "min_time": "0.2s"}
    flags["enable_random_interleaving"] = "true"
    words = [f"--benchmark_{name}={value}" for name, value in flags.items()]
    report = json.loads(command(CLI.with_name("stages"), *words, source, *inputs)().stdout)
    runs = [run for run in report["benchmarks"] if run["run_type"] == "iteration"]
    runs.sort(key=lambda run: -run["real_time"])
    return {run["name"].removesuffix("/real_time"): run for run in runs}


def stages(folder, cases):
    subjects = [
        (f"10,000 nodes, {name}", write(folder, 10_000, False), [CHAIN_INPUT])
        for name, write in WRITERS.items()
    ]
    subjects += [(case.name + case.source.suffix, case.source, case.input_types) for case in cases]
    against_libonnx, pool = {}, {}
    for name, source, inputs in subjects:
        runs = benchmarks(source, inputs)
        took = {key: run["real_time"] for key, run in runs.items()}
        order = ("read", "lower", "simplify", "legalize", "check", "recipes")
        cells = [f"{stage} {runs['stages'][stage] * 1000:.1f}" for stage in order]
        cells += [f"{key} {took[key]:.1f}" for key in ("engine", "libonnx")]
        print(f"{name:40} ms", *cells, sep=" | ", flush=True)
        pool[name] = took["pool/1"] / took["pool/2"]
        if source.is_relative_to(folder):
            against_libonnx[name] = took["engine"] / took["libonnx"]
    summary("the engine / libonnx's check and inference", against_libonnx)
    summary("the pool's throughput, 2 threads / 1", pool)


def usage(*words, **options):
    """The least CPU seconds and peak megabytes of five conversions, and their exit status."""
    measured = list(map(str, ["time", "-f", "%M %x", CLI, "convert", *words]))

    def cpu_seconds():  # Finer than what `time` prints.
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once():
        before = cpu_seconds()
        size, status = subprocess.run(measured, capture_output=True, **options).stderr.split()[-2:]
        return cpu_seconds() - before, int(size) / 1000, int(status)

    return min(once() for _ in range(5))


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def limits(api, folder):
    """A file is refused in-process and through a server, each under the cap on memory."""
    for message in past_limits.MESSAGES:
        words = past_limits.arguments(folder, message)
        seconds, megabytes, status = usage(*words, preexec_fn=past_limits.confine)
        with past_limits.confined_server() as server:
            waited, done = timed(opsmith, "convert", *words, "--server", server.address)
        assert status == 1 and message in done.stderr
        print(f"{message:40}{seconds:.2f} s, {megabytes:.0f} MB; --server {waited:.2f} s")
    for message, prepare in past_limits.CALLS_PAST_LIMITS.items():
        with past_limits.confined_server() as server:
            waited, error = timed(prepare(api), server.channel)
        assert message in error.details()
        print(f"{message:40}a call {waited:.2f} s")
    with open("/dev/zero", "rb") as endless:
        for name, cap in {"capped": past_limits.confine, "uncapped": None}.items():
            seconds, megabytes, _ = usage("-", stdin=endless, preexec_fn=cap)
            print(f"{'endless input, ' + name:40}{seconds:.2f} s, {megabytes:.0f} MB")


def instructions(source):
    """Unlike time, their count does not depend on whether the graph fits the processor's cache."""
    tool = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        f"--cachegrind-out-file={source}.count",
    ]
    log = command(*tool, CLI, "convert", *chain_flags(source))().stderr.decode()
    return int(re.search(r"I +refs: +([\d,]+)", log)[1].replace(",", ""))


def chain_flags(source):
    return source, "-o", f"{source}.out", "--opset", 13, "--input", CHAIN_INPUT


def cost(source):
    *figures, status = usage(*chain_flags(source))
    assert status == 0
    return *figures, instructions(source)


def growth(folder):
    for name, write in WRITERS.items():
        for branches in (False, True):
            small, large = (cost(write(folder, n, branches)) for n in (10_000, 100_000))
            print(
                f"{name:9} {'1% If' if branches else 'chain'}: "
                f"{small[0]:.3f} s to {large[0]:.3f} s ({large[0] / small[0]:.1f}x), "
                f"{small[1]:.0f} MB to {large[1]:.0f} MB ({large[1] / small[1]:.1f}x), "
                f"instructions {large[2] / small[2]:.1f}x",
                flush=True,
            )
