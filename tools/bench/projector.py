"""Times the projector and the solvers on a GPU, beside ASTRA and LEAP where they are installed.

    python -m tools.bench.projector [ROW ...]

The rows are `forward` and `tilted`, which project workloads L and T; `transpose` and
`tilted-transpose`; `sirt` and `cg`, an iteration at 512³; and `R`, the geometries of real scanners,
or any of them by name. The default is all. Arrays are CuPy's. docs/performance.md has the method.
"""

import argparse
import statistics
from dataclasses import replace
from typing import Any, Literal

import conebeam
from tools.bench import measure, peers, projector_peers
from tools.bench.__main__ import GIGA, announce, show
from tools.bench.workloads import REAL, WORKLOADS, Workload, cube

Operator = Literal["forward", "adjoint"]
Method = Literal["sirt", "cg"]

OPERATOR_ROWS: dict[str, tuple[Operator, Workload]] = {
    "forward": ("forward", WORKLOADS["L"]),
    "tilted": ("forward", WORKLOADS["T"]),
    "transpose": ("adjoint", WORKLOADS["L"]),
    "tilted-transpose": ("adjoint", WORKLOADS["T"]),
}
OPERATOR_ROWS |= {name: ("forward", workload) for name, workload in REAL.items()}
SOLVER_ROWS: dict[str, Method] = {"sirt": "sirt", "cg": "cg"}
SOLVED = replace(cube(512), counts=False)
PASSES = 4
THICKEST = 4.0  # the line integral across a volume of noise, near enough


def noise(xp: Any, shape: tuple[int, ...]) -> Any:
    """`xp` is CuPy, or NumPy in the tests."""
    return xp.random.default_rng(5).random(shape, xp.float32)


def distance(xp: Any, array: Any, other: Any) -> float:
    return float(xp.linalg.norm(array - other) / xp.linalg.norm(other))


def run_operator(
    operator: Operator, workload: Workload, source: Any, repeats: int, **settings: Any
) -> tuple[float, str, Any]:
    """The seconds of a whole call, the kernel's name, and the result."""
    scene = workload.geometry, workload.detector, workload.grid
    with conebeam.Projector(*scene, operators=operator, **settings) as projector:
        apply = getattr(projector, operator)
        result = apply(source)
        runs = [measure.timed(lambda: apply(source, out=result)) for _ in range(repeats)]
        return statistics.median(runs), projector.report().kernel, result


def run_solver(method: Method, workload: Workload, views: Any, **settings: Any) -> float:
    """The seconds of an iteration, on the workload's grid and no larger one."""
    scene = workload.geometry, workload.detector, workload.grid
    with conebeam.Solver(*scene, method=method, passes=PASSES, grow=False, **settings) as solver:
        solver.update(views)
        return statistics.median(each.seconds for each in solver.report.history[1:])


def choices(arguments: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """The settings of each of conebeam's lines."""
    lines = {"conebeam": {"kernel": arguments.kernel}}
    return lines if arguments.no_single else lines | {"single": {"precision": "single"}}


def compare_operator(name: str, xp: Any, arguments: argparse.Namespace) -> None:
    operator, whole = OPERATOR_ROWS[name]
    workload, repeats = peers.few_views(whole), arguments.repeats
    announce(name, workload)
    views_shape = workload.views, *workload.detector.shape
    source = noise(xp, workload.grid.shape if operator == "forward" else views_shape)
    runs = {
        who: run_operator(operator, workload, source, repeats, hardware="cuda", **settings)
        for who, settings in choices(arguments).items()
    }
    peer, theirs, result = "ASTRA" if operator == "forward" else "LEAP", None, None
    if not arguments.no_peers and operator == "forward":
        theirs, result = projector_peers.astra_forward(workload, source, repeats)
    elif not arguments.no_peers and not workload.in_plane_angle:
        theirs = projector_peers.leap_transpose(workload, source, repeats)
    exact = runs.get("single", runs["conebeam"])[2]
    for who, (seconds, kernel, ours) in runs.items():
        show(
            who,
            f"{kernel} {workload.updates / seconds / GIGA:.0f} GUPS",
            f"{theirs / seconds:.2f} x {peer}" if theirs else "",
            f"{distance(xp, ours, exact):.1e} from single" if ours is not exact else "",
        )
    if theirs:
        apart = "" if result is None else f"{distance(xp, result, exact):.1e} from conebeam"
        show(peer, f"{workload.updates / theirs / GIGA:.0f} GUPS", apart)


def compare_solver(name: str, xp: Any, arguments: argparse.Namespace) -> None:
    announce(name, SOLVED)
    volume = noise(xp, SOLVED.grid.shape) * (THICKEST / (SOLVED.size[0] * SOLVED.grid.spacing[0]))
    views = run_operator("forward", SOLVED, volume, 1, hardware="cuda")[2]
    theirs = None if arguments.no_peers else projector_peers.astra_iteration(name, SOLVED, views)
    for who, settings in choices(arguments).items():
        seconds = run_solver(SOLVER_ROWS[name], SOLVED, views, hardware="cuda", **settings)
        ratio = f"{theirs / seconds:.2f} x ASTRA" if theirs else ""
        show(who, f"{seconds:.4f} s an iteration", ratio)
    if theirs:
        show("ASTRA", f"{theirs:.4f} s an iteration")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.bench.projector",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW")
    add("--repeats", type=int, default=1, help="times are medians of this many runs")
    add("--kernel", help="force this CUDA kernel")
    add("--no-single", action="store_true", help="leave out single precision")
    add("--no-peers", action="store_true", help="leave out ASTRA and LEAP")
    arguments = parser.parse_args()
    known = [*SOLVER_ROWS, *OPERATOR_ROWS]
    arguments.rows = [
        name for row in arguments.rows or known for name in (REAL if row == "R" else [row])
    ]
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"there is no row named {unknown.pop()}")
    if arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {arguments.repeats}")
    if not conebeam.devices() or not peers.optional("cupy"):
        parser.error("it needs a GPU and CuPy")
    return arguments


def main() -> None:
    arguments, cupy = parse(), peers.optional("cupy")
    print(conebeam.devices()[0].name)
    for name in arguments.rows:
        cupy.get_default_memory_pool().free_all_blocks()  # of the row before
        try:
            (compare_solver if name in SOLVER_ROWS else compare_operator)(name, cupy, arguments)
        except conebeam.UnsupportedError as refusal:
            show("conebeam", str(refusal))


if __name__ == "__main__":
    main()
