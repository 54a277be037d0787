"""Times conebeam, and its peers where they are installed. docs/performance.md has the method.

    tools/dev build && tools/dev package
    pip install dist/conebeam-*.whl cupy-cuda13x astra-toolbox itk-rtk tifffile
    python -m tools.bench [PART ...]

The parts are the workloads S, L, T and N on a GPU and C on two cores, which are the default;
`R`, the geometries of real scanners, or any of them by name; `motion`, `cylinder`, `helix` and
`helix-64`; `J`, whole jobs from a folder of TIFF files; `call`, one small call of conebeam.fdk;
`growth`, from 256³ to 2048³, which needs 56 GB of memory; and `streaming`.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tools.bench import chart, folder_jobs, measure, peers
from tools.bench.workloads import OTHER_SCANS, REAL, WORKLOADS, Workload, cube

GIGA = 1e9
GIB = 1 << 30
GROWTH_SIZES = 256, 512, 1024, 2048
DEVICE_BUDGET = 8 * GIB
CPU_THREADS = 2
SMALL_CALL = replace(cube(128), views=64, counts=False)


def show(who: str, *figures: str) -> None:
    print(f"  {who:10}{', '.join(filter(None, figures))}", flush=True)


def announce(name: str, workload: Workload) -> None:
    kind = "uint16" if workload.counts else "float32"
    views = f"{workload.views} {kind} views of {workload.columns} x {workload.rows}"
    print(f"{name}: {' x '.join(map(str, workload.size))} from {views}", flush=True)


class Job:
    """A workload's arrays, and the reference to judge its results by."""

    def __init__(self, name: str, workload: Workload, repeats: int) -> None:
        announce(name, workload)
        self.workload, self.repeats = workload, repeats
        self.views: NDArray[Any] = workload.projections()
        self.volume = workload.blank_volume()
        self.reference = measure.Reference(workload, self.views)

    def run(self, who: str, **settings: Any) -> tuple[float, float]:
        """Shows conebeam's figures, and returns its kernel's GUPS and its whole time."""
        run = measure.in_memory(self.workload, self.views, self.volume, self.repeats, **settings)
        report = run.report
        rate = self.workload.updates / report.backprojection_seconds / GIGA
        show(
            who,
            f"{report.kernel} {rate:.{0 if rate > 100 else 1}f} GUPS",
            f"error {self.reference.error(self.volume):.1e}",
            f"host to host {run.seconds:.3f} s",
            f"{run.seconds + run.create_seconds:.3f} s with create",
        )
        show(
            "",
            f"filter {report.filter_seconds:.3f} s",
            f"backprojection {report.backprojection_seconds:.3f} s",
            f"{report.slab_count} slabs",
            f"batches of {report.batch_views}",
            f"host {report.host_memory / GIB:.2f} GiB",
            f"device {report.device_memory / GIB:.2f} GiB",
        )
        return rate, run.seconds


def chosen(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that the command line gives."""
    return {name: value for name in ("kernel", "method") if (value := getattr(arguments, name))}


def compare_on_gpu(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Returns the GUPS of each kernel."""
    workload, repeats = WORKLOADS[name], arguments.repeats
    job = Job(name, workload, repeats)
    rate, seconds = job.run("conebeam", hardware="cuda", **chosen(arguments))
    rates = {"conebeam": rate, "single": job.run("single", hardware="cuda", precision="single")[0]}
    if not arguments.no_files:
        files = measure.file_to_file(workload, job.views, job.volume, arguments.program)
        show(
            "files",
            f"file to file {files.seconds:.2f} s",
            f"peak resident {files.peak_bytes / GIB:.2f} GiB",
            f"one plain write of the volume {files.write_seconds:.2f} s",
        )
    if arguments.no_peers:
        return rates

    if texture := peers.texture_baseline(workload, repeats):
        rates["texture"] = texture.rate / GIGA
        show("texture", f"{rates['texture']:.0f} GUPS", f"error {texture.error:.1e}")
    else:
        show("texture", "not timed: CuPy is not installed")
    if theirs := peers.astra_rate(workload, repeats):
        rates["ASTRA"] = theirs = theirs / GIGA
        ratios = f"conebeam {rate / theirs:.1f} x", f"single {rates['single'] / theirs:.1f} x"
        show("ASTRA", f"{theirs:.0f} GUPS", *ratios)
    if theirs := peers.astra_seconds(workload, job.volume, repeats):
        show("ASTRA", f"host to host {theirs:.3f} s", f"conebeam {theirs / seconds:.1f} x")
    else:
        show("ASTRA", "not timed: it is not installed")
    return rates


def compare_real(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """Times backprojection between arrays on the GPU, and returns the GUPS of each kernel."""
    workload, repeats, cupy = (REAL | OTHER_SCANS)[name], arguments.repeats, peers.optional("cupy")
    announce(name, workload)
    cupy.get_default_memory_pool().free_all_blocks()  # of the workload before
    views = peers.noise_on_gpu(cupy, workload)
    rates, volumes, kernels = {}, {}, {}
    for who, settings in ("conebeam", chosen(arguments)), ("single", {"precision": "single"}):
        volumes[who] = cupy.full(workload.grid.shape, cupy.nan, cupy.float32)
        run = measure.in_memory(workload, views, volumes[who], repeats, hardware="cuda", **settings)
        rates[who] = workload.updates / run.report.backprojection_seconds / GIGA
        kernels[who] = run.report.kernel
    ours, single = volumes.values()
    difference = float(cupy.linalg.norm(ours - single) / cupy.linalg.norm(single))
    if not arguments.no_peers and workload.is_flat_circle:
        if texture := peers.texture_baseline(workload, repeats, checked=False):
            rates["texture"] = texture.rate / GIGA
        if theirs := peers.astra_rate(workload, repeats):
            rates["ASTRA"] = theirs / GIGA
    for who, rate in rates.items():
        show(
            who,
            f"{kernels.get(who, '')} {rate:.0f} GUPS".strip(),
            f"{rate / rates['ASTRA']:.1f} x ASTRA" if "ASTRA" in rates and who != "ASTRA" else "",
            f"{difference:.1e} from single" if who == "conebeam" else "",
        )
    return rates


def show_folder_jobs(arguments: argparse.Namespace) -> None:
    workload = WORKLOADS["N"]
    announce("J", workload)
    flags = [f"--{name}={value}" for name, value in chosen(arguments).items()]
    with tempfile.TemporaryDirectory() as name:
        scan = Path(name) / "scan"
        folder_jobs.write_scan(workload, scan)
        plain = folder_jobs.plain_write(workload, Path(name) / "plain")
        show("plain", f"a write and sync of the float32 volume {plain:.2f} s")
        for row in folder_jobs.ROWS:
            seconds, peak = folder_jobs.run(arguments.program, workload, scan, row.split() + flags)
            figures = f"{seconds:.2f} s", f"{seconds / plain:.2f} x plain", f"{peak / GIB:.2f} GiB"
            show("conebeam", row, *figures)


def show_small_call(arguments: argparse.Namespace) -> None:
    announce("call", SMALL_CALL)
    seconds = measure.one_call(SMALL_CALL, arguments.repeats, **chosen(arguments))
    show("conebeam", f"{1e3 * seconds:.1f} ms")


def compare_on_cpu(arguments: argparse.Namespace) -> None:
    job = Job("C", WORKLOADS["C"], arguments.repeats)
    method = {"method": arguments.method} if arguments.method else {}
    job.run("conebeam", hardware="cpu", threads=CPU_THREADS, **method)
    if not arguments.no_files:
        script = Path(__file__).with_name("cpu_against_rtk.py")
        command = [sys.executable, script, arguments.program, f"--repeats={arguments.repeats}"]
        subprocess.run(command, check=True)


def show_growth(repeats: int) -> None:
    for size in GROWTH_SIZES:
        job = Job("growth", cube(size), repeats)
        job.run("conebeam", hardware="cuda")
    job.run("in 8 GiB", hardware="cuda", device_memory=DEVICE_BUDGET)


def show_streaming(repeats: int) -> None:
    job = Job("streaming", WORKLOADS["S"], repeats)
    runs = [measure.after_last_frame(job.workload, job.views, job.volume) for _ in range(repeats)]
    show(
        "conebeam",
        f"{1e3 * sorted(runs)[repeats // 2]:.0f} ms from the last frame to the volume on the host",
        f"error {job.reference.error(job.volume):.1e}",
    )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.bench",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART")
    add("--repeats", type=int, default=3, help="times are medians of this many runs")
    add(
        "--program", type=Path, default=Path("bazel-bin/tools/cli/conebeam"), help="to run on files"
    )
    add("--kernel", help="force this CUDA kernel")
    add("--method", help="the method of backprojection")
    add("--no-files", action="store_true", help="leave out the runs from file to file")
    add("--no-peers", action="store_true", help="leave out the texture baseline and ASTRA")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the kernels' rates")
    arguments = parser.parse_args()
    arguments.parts = [
        name for part in arguments.parts or WORKLOADS for name in (REAL if part == "R" else [part])
    ]
    if unknown := set(arguments.parts) - {
        *WORKLOADS,
        *REAL,
        *OTHER_SCANS,
        "J",
        "call",
        "growth",
        "streaming",
    }:
        parser.error(f"there is no part named {unknown.pop()}")
    if arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {arguments.repeats}")
    on_files = "J" in arguments.parts or (
        not arguments.no_files and set(arguments.parts) & set(WORKLOADS)
    )
    if on_files and not arguments.program.is_file():
        parser.error(f"there is no {arguments.program}: run tools/dev build, or give --no-files")
    return arguments


def main() -> None:
    arguments = parse()
    # An idle filter keeps CUDA started, as it is in a host application.
    with measure.make_filter(cube(64)) as idle:
        gpu = idle.report.device_name
        print(gpu or f"No GPU: {idle.report.fallback}")
        rates = {}
        for part in arguments.parts:
            if part == "C":
                compare_on_cpu(arguments)
            elif part == "J":
                show_folder_jobs(arguments)
            elif part == "call":
                show_small_call(arguments)
            elif not gpu:
                print(f"{part}: needs a GPU")
            elif part == "growth":
                show_growth(arguments.repeats)
            elif part == "streaming":
                show_streaming(arguments.repeats)
            elif part in WORKLOADS:
                rates[part] = compare_on_gpu(part, arguments)
            elif peers.optional("cupy"):
                rates[part] = compare_real(part, arguments)
            else:
                print(f"{part}: needs CuPy")
    if arguments.chart and rates:
        chart.draw(rates, f"Backprojection, in GUPS, on an {gpu}", arguments.chart)


if __name__ == "__main__":
    main()
