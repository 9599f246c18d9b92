"""A folder that one job writes into. It knows which files are the job's, and touches no others."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from pyarrow.fs import FileInfo, FileSelector, FileType

from qtd_ray.cluster.locations import ADVICE, output_at, require_writable
from qtd_ray.io import storage

SETTINGS = "_job.json"
FORMAT_VERSION = 1
_DRAFT = re.compile(r"\.[0-9a-f]{16}\.partial")
"""What `storage.replacing` leaves behind when its process is killed."""
_OWN = {
    "rows": (FileType.File, r"part-\d+-{id}\.parquet"),
    "shards": (FileType.File, r"codes-{id}-\d+-\d+\.arrow"),
    "checkpoints": (FileType.Directory, "{id}"),
}
"""What each kind of job writes between its settings and its manifest. A user's copy has another name."""


class JobFolder:
    """A job writes its settings first and its manifest last. Every file in between has the job's id in its name.

    Args:
        location: A folder that is new, empty, or was written by a job of this kind.
        kind: What the folder holds: "rows", "shards" or "checkpoints".
        manifest: The name of the file that marks it as finished.

    Attributes:
        id: The id of the job that wrote here, if one did.
        settings: That job's settings.
    """

    def __init__(self, location: storage.Location, kind: str, manifest: str = "_SUCCESS") -> None:
        self.location, self._kind, self._manifest = output_at(location), kind, manifest
        self._filesystem, self._path = storage.resolve(self.location)
        self.id = ""
        self.settings: dict[str, Any] = {}
        if self._filesystem.get_file_info(self._path).is_file:
            raise NotADirectoryError(f"{self.location} is a file: name a folder for the {kind}")
        require_writable(self.location)
        names = self.names()
        record = self._read(SETTINGS) if SETTINGS in names else {}
        if record.get("kind") == kind:
            if record["version"] > FORMAT_VERSION:
                raise ValueError(f"{self.location} was written by a newer qtd-ray: upgrade, or name another folder")
            self.id, self.settings = record["id"], record["plan"]
        elif foreign := sorted(name for name in names if not name.startswith(".")):
            raise FileExistsError(
                f"{self.location} holds other files, such as {foreign[-1]}: name a new or empty folder for the {kind}"
            )

    @property
    def finished(self) -> bool:
        """Whether the job that wrote here got to its end."""
        return self._manifest in self.names()

    def names(self) -> set[str]:
        """What is in the folder now."""
        return {entry.base_name for entry in self._entries()}

    def differences(self, settings: Mapping[str, Any]) -> list[str]:
        """The names of the ``settings`` that are not those of the job here. An open seed matches any."""
        wanted, kept = json.loads(_dumps(settings)), self.settings
        differing = (name for name in wanted | kept if wanted.get(name) != kept.get(name))
        return sorted(name for name in differing if (name, wanted.get(name)) != ("seed", None))

    def start(self, settings: Mapping[str, Any]) -> None:
        """Delete the earlier job's files, if any, and begin a new job. An open seed is drawn now."""
        self._delete_own()
        self.id, self.settings = secrets.token_hex(6), dict(settings)
        if "seed" in settings and settings["seed"] is None:
            self.settings["seed"] = secrets.randbits(48)
        self._write_settings()

    def amend(self, **settings: Any) -> None:
        """Restate some settings of the job that wrote here."""
        self.settings |= settings
        self._write_settings()

    def reopen(self) -> None:
        """Delete the manifest, if any, so that the folder does not look finished while it is changed."""
        if self.finished:
            self._filesystem.delete_file(f"{self._path}/{self._manifest}")

    def finish(self, files: Iterable[str], manifest: Mapping[str, Any]) -> None:
        """Write the manifest, provided that all of ``files`` have arrived."""
        if missing := set(files) - self.names():
            raise OSError(f"a worker wrote {min(missing)} to a disk of its own, not to {self.location}: {ADVICE}")
        self._delete(FileType.File, _DRAFT)
        self._write(self._manifest, manifest)

    def remove(self) -> None:
        """Delete the job's files, and the folder if nothing else is in it."""
        self._delete_own()
        self._filesystem.delete_file(f"{self._path}/{SETTINGS}")
        remove_if_empty(self.location)

    def _write_settings(self) -> None:
        self._write(SETTINGS, {"version": FORMAT_VERSION, "kind": self._kind, "id": self.id, "plan": self.settings})

    def _delete_own(self) -> None:
        if self.id:
            self.reopen()
            file_type, name = _OWN[self._kind]
            self._delete(file_type, name.format(id=re.escape(self.id)))
            self._delete(FileType.File, _DRAFT)

    def _delete(self, file_type: FileType, name: str | re.Pattern[str]) -> None:
        for entry in self._entries():
            if entry.type == file_type and re.fullmatch(name, entry.base_name):
                (self._filesystem.delete_file if entry.is_file else self._filesystem.delete_dir)(entry.path)

    def _entries(self) -> list[FileInfo]:
        return list(self._filesystem.get_file_info(FileSelector(self._path, allow_not_found=True)))

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(storage.read_bytes(storage.join(self.location, name))))
        except (ValueError, TypeError):
            return {}  # Someone else's file of the same name.

    def _write(self, name: str, content: Mapping[str, Any]) -> None:
        with storage.replacing(storage.join(self.location, name)) as file:
            file.write(_dumps(content).encode())


def remove_if_empty(location: str) -> None:
    """Delete a folder in which nothing is left. In some object stores it went with its last file."""
    filesystem, path = storage.resolve(location)
    if filesystem.get_file_info(path).type == FileType.Directory and not filesystem.get_file_info(FileSelector(path)):
        filesystem.delete_dir(path)


def _dumps(content: Mapping[str, Any]) -> str:
    return json.dumps(content, default=str)
