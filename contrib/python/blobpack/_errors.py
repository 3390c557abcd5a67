"""The exceptions. The native module raises them by these names."""


class Error(Exception):
    """Anything that goes wrong with a store."""


class NoStoreError(Error, FileNotFoundError):
    """There is no store at that location."""


class RefusedError(Error, ValueError):
    """The request cannot be met as it stands, so it is of no use to repeat it."""


class BusyError(Error):
    """Another writer is at work, or has committed first. Nothing was changed."""


class ExpiredError(Error):
    """The commit's files have been cleared away, or the store has gone from its place."""


class DamagedError(Error):
    """A file of the store is missing or fails its checks. It never passes for an absent key."""


class StorageError(Error, OSError):
    """The disk, the network or a service has failed."""
