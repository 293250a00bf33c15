"""Every error that a user can cause. Each message names the cause and the remedy."""


class StreamGeoError(Exception):
    """Base of all streamgeo's errors."""


class InputError(StreamGeoError, ValueError):
    """An option or an array is not what the call needs."""


class FileError(StreamGeoError, OSError):
    """A path cannot be opened or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A path does not exist."""


class ExistingFileError(FileError, FileExistsError):
    """Writing would replace something, and that was not asked for."""


class FormatError(FileError, ValueError):
    """A file is damaged, or is not in the format that its name claims."""


class SensorError(StreamGeoError, OSError):
    """A sensor cannot be opened, or failed while streaming."""


class SensorTimeoutError(SensorError, TimeoutError):
    """A sensor went silent."""


class DeviceError(StreamGeoError, RuntimeError):
    """The compute device asked for is absent or out of memory."""


class MissingExtraError(StreamGeoError, ImportError):
    """An optional package, or a system library that it needs, is not installed."""
