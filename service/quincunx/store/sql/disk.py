"""Keeps a SQLite database usable when its disk fills up.

SQLite needs free space even to delete, because every change goes to its log first. So a reserve file beside the
database holds some. It is removed when something is deleted from a full disk, and made again when there is
room.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 8 * 2**20
LOG_BYTES = 4 * 2**20
"""The size that SQLite's log reaches between checkpoints."""


class Disk:
    """The file system that holds one database file. Several processes may share it."""

    def __init__(self, file: Path) -> None:
        self._folder, self._reserve = file.parent, file.with_name(file.name + "-reserve")

    def has_room(self, size: int) -> bool:
        """Whether `size` bytes fit, in the log and then in the database, with the reserve left over."""
        return self._free() >= 2 * size + LOG_BYTES + (0 if self._reserve.exists() else RESERVE_BYTES)

    def release_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def restore_reserve(self) -> None:
        if not self._reserve.exists() and self.has_room(0):
            try:
                self._reserve.write_bytes(os.urandom(RESERVE_BYTES))  # Some file systems would compress zeros away.
            except OSError:
                self.release_reserve()

    def _free(self) -> float:
        try:
            return shutil.disk_usage(self._folder).free
        except OSError:
            return float("inf")  # Then SQLite's own error will say what is wrong.
