"""The exceptions and warnings that stand for the C API's statuses."""


class Error(Exception):
    """The base of every error that conebeam raises."""


class InvalidArgumentError(Error, ValueError):
    """A value, or the content of a file, is wrong."""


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
    """The volume was made, but may not be what was wanted."""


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
}
