"""The exceptions and warnings that stand for the C API's statuses."""

import errno
import os
from typing import Any


class Error(Exception):
    """The base of every error that conebeam raises."""


class InvalidArgumentError(Error, ValueError):
    """A value, or the content of a file, is wrong."""


class CheckError(InvalidArgumentError):
    """Under `strict`, a finding that would have been a warning. `code` is the finding's."""

    code: str | None = None


class FileError(Error, OSError):
    """A file cannot be read or written."""


class _MissingFileError(FileError, FileNotFoundError):
    pass


class _ForbiddenFileError(FileError, PermissionError):
    pass


class MissingLibraryError(Error, ImportError):
    """The call needs `pip install 'conebeam[io]'`."""


class BatchError(Error):
    """Jobs of a batch failed, and the others ran. `results` has a BatchResult for each."""

    results: list[Any]


class InvalidStateError(Error, RuntimeError):
    """The call came out of order, or the filter is busy or closed."""


class UnsupportedError(Error, NotImplementedError):
    """The request makes sense, but conebeam does not do it."""


class OutOfMemoryError(Error, MemoryError):
    """Memory, or the budget that was set for it, is too small."""


class OutOfDeviceMemoryError(OutOfMemoryError):
    """The memory that ran out is a GPU's."""


class DeviceError(Error, RuntimeError):
    """A GPU or its driver failed."""


class NoDeviceError(DeviceError):
    """There is no driver, or no such or no suitable GPU."""


class DeviceLostError(DeviceError):
    """The GPU is unusable for the rest of the process."""


class ReconstructionWarning(UserWarning):
    """The volume was made, but may not be what was wanted.

    `code` names the finding, as in "truncated". It is None for a remark on the machine.
    """

    code: str | None = None


class IncompleteScanWarning(ReconstructionWarning):
    """The volume was made without some of its frames."""


INCOMPLETE = 10

BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidStateError,
    3: UnsupportedError,
    4: OutOfMemoryError,
    5: OutOfDeviceMemoryError,
    6: NoDeviceError,
    7: DeviceError,
    8: DeviceLostError,
    11: FileError,
}

_BY_CAUSE = {errno.ENOENT: _MissingFileError, errno.EACCES: _ForbiddenFileError}


def exception_for(status: int, message: str) -> Error:
    """A failure with a file is also of the class that Python's own `open` would raise."""
    kind = BY_STATUS.get(status, Error)
    if kind is FileError:
        causes = (each for number, each in _BY_CAUSE.items() if os.strerror(number) in message)
        kind = next(causes, kind)
    return kind(message)
