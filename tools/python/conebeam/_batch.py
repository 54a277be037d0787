"""Many scans in a row, as `conebeam batch` does them."""

from __future__ import annotations

import ctypes
import os
import pathlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._errors import BatchError, Error
from ._findings import Finding
from ._host import Host, ProgressChoice, interruptibly
from ._io_native import EndedFunction, call, cone_batch_job, host_struct, library
from ._native import Path, address, c_text
from ._options import Options, as_texts


@dataclass
class BatchResult:
    """How one job of a batch ended. A job is `skipped` if its volume was there already."""

    folder: Path | None
    output: pathlib.Path | None = None
    skipped: bool = False
    error: Error | None = None
    seconds: float = 0
    findings: list[Finding] = field(default_factory=list)


class _Job:
    """Keeps alive all that the library is given for one job."""

    def __init__(
        self, keywords: Mapping[str, Any], common: Mapping[str, bytes | None], **display: Any
    ) -> None:
        if not isinstance(keywords, Mapping):
            raise TypeError(f"a job is a dict with 'folder' and 'output', not {keywords!r:.60}")
        own = dict(keywords)
        folder = own.pop("folder", None)
        self.options = Options({**common, **as_texts(own)})
        self.name = os.fsdecode(folder or self.options.texts.get("output", b"a job"))
        self.host = Host(**display, label=f"{self.name}: ")
        self.result = BatchResult(folder, findings=self.host.findings)
        self.struct = cone_batch_job(
            struct_size=ctypes.sizeof(cone_batch_job),
            path=None if folder is None else c_text(folder),
            options=self.options._as_parameter_,
            host=ctypes.pointer(host_struct(self.host)),
            ended=EndedFunction(self._end),
        )

    def _end(self, _user: int, pointer: Any) -> None:
        ended, result = pointer.contents, self.result
        result.output = pathlib.Path(os.fsdecode(ended.output)) if ended.output else None
        result.skipped, result.seconds = bool(ended.skipped), ended.seconds
        result.error = _native.exception_for(ended.error) if ended.error.status else None


def batch(
    jobs: Iterable[Mapping[str, Any]],
    *,
    progress: ProgressChoice = None,
    verbose: bool = False,
    **settings: Any,
) -> list[BatchResult]:
    """Reconstructs scans into files, preparing each while the one before it runs.

        conebeam.batch([{"folder": scan, "output": f"{scan}.nii.gz"} for scan in scans], rings=True)

    A job is a dict with `folder`, `output` and any other keywords of `reconstruct`. The keywords
    given here hold for every job that does not have its own. Run again, a batch skips each job
    that is done, and resumes one that was stopped.

    A job that fails stops no other. The batch then ends with a BatchError, which has the `results`.
    """
    common = as_texts(settings)
    queue = [_Job(job, common, progress=progress, verbose=verbose) for job in jobs]

    def run() -> None:
        handle = address()
        call("cone_batch_create", handle)
        try:
            for job in queue:
                if any(each.host.is_cancelled for each in queue):
                    break
                call("cone_batch_add", handle, job.struct)
        finally:
            library().cone_batch_destroy(handle)

    def cancel() -> None:
        for job in queue:
            job.host.cancel()

    interruptibly(run, cancel)
    for job in queue:
        job.host.deliver()
    results = [job.result for job in queue]
    failures = [f"{job.name}: {job.result.error}" for job in queue if job.result.error]
    if failures:
        error = BatchError(
            "\n  ".join([f"{len(failures)} of {len(queue)} jobs failed:", *failures])
        )
        error.results = results
        raise error
    return results
