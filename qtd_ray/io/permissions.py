"""Who may read a local file. One that holds a table's rows is never more readable than that table."""

from __future__ import annotations

import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Permissions:
    """A file's mode, and the group that its group bits are meant for."""

    mode: int
    group: int | None = None

    @classmethod
    def of(cls, file: Path) -> Permissions:
        """Those that a file has."""
        status = file.stat()
        return cls(stat.S_IMODE(status.st_mode), status.st_gid)

    @classmethod
    def for_copy_of(cls, files: Iterable[Path]) -> Permissions:
        """The widest that let in nobody whom one of ``files``, or a folder above it, keeps out."""
        needs = {file.resolve(): stat.S_IROTH for file in files}
        needs |= {folder: stat.S_IXOTH for file in needs for folder in file.parents}
        groups = set()
        for path, bit in needs.items():
            if not (own := cls.of(path)).mode & bit:
                groups.add(own.group if own.mode & bit << 3 else None)
        if not groups:
            return PUBLIC
        return PRIVATE if None in groups or len(groups) > 1 else cls(0o640, groups.pop())

    def within(self, limit: Permissions) -> Permissions:
        """These, without what ``limit`` denies to the group and to others.

        >>> oct(Permissions(0o664, 20).within(Permissions(0o640, 20)).mode), oct(PUBLIC.within(PRIVATE).mode)
        ('0o640', '0o600')
        """
        if limit == PUBLIC:
            return self
        shared = self.group == limit.group or self.mode & stat.S_IROTH
        return Permissions(self.mode & (stat.S_IRWXU | (limit.mode if shared else 0)), limit.group)

    def apply(self, file: Path) -> None:
        """Give them to a file of ours. If it cannot have that group, its own group gets what others do."""
        mode = self.mode
        if self.group is not None and self.group != file.stat().st_gid:
            try:
                shutil.chown(file, group=self.group)
            except OSError:
                mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        with suppress(OSError):  # A file system such as FAT keeps no modes.
            file.chmod(mode)


PUBLIC = Permissions(0o666)
"""No limit: the umask decides."""

PRIVATE = Permissions(0o600)
