"""A quantized table on disk: Arrow IPC files of packed bit codes, and a manifest that is written last.

Shards hold the real rows, in code form. So they are never more readable than their table.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.fs import FileType

from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.codec import from_record, to_record
from qtd_ray.formats.versions import Format, Record
from qtd_ray.io import storage
from qtd_ray.io.permissions import PRIVATE, Permissions

MANIFEST = "_shards.json"
SHARD_CELLS = 1 << 20
"""Small, so that the shards that training holds at a time come from all over a table, even a sorted one."""


def _digest(*content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _upgrade_v1(old: Record) -> Record:
    """Version 2 has a digest, and a newer codec record. That changes the fingerprint that an unfinished job knows."""
    return old | {"former_fingerprint": _digest(old["codec"], [each["sha256"] for each in old["shards"]])}


def _upgrade_v2(old: Record) -> Record:
    """Versions 3 and 4 each have a newer codec record again. Older shards have their former fingerprint already."""
    return old if "former_fingerprint" in old else _upgrade_v1(old)


FORMAT = Format("shards", {1: _upgrade_v1, 2: _upgrade_v2, 3: _upgrade_v2})


@dataclass(frozen=True)
class Shard:
    """One file of codes."""

    name: str
    rows: int
    sha256: str


def write_shards(
    tables: Iterable[pa.Table], codec: TableCodec, folder: str, prefix: str, limit: Permissions = PRIVATE
) -> list[Shard]:
    """Encode a stream of tables into files named ``prefix``-00000.arrow and so on. Memory holds about one of each."""
    chunks = enumerate(_chunks(tables, codec))
    return [_write(chunk, folder, f"{prefix}-{number:05d}.arrow", limit) for number, chunk in chunks]


def shard_digests(tables: Iterable[pa.Table], codec: TableCodec) -> list[str]:
    """The ``sha256`` of each shard that `write_shards` would write."""
    return [hashlib.sha256(chunk.tobytes()).hexdigest() for chunk in _chunks(tables, codec)]


def _chunks(tables: Iterable[pa.Table], codec: TableCodec) -> Iterator[NDArray[np.uint8]]:
    rest, rows = None, max(1, SHARD_CELLS // len(codec.layout.fields))
    for array in map(codec.pack, tables):
        rest = array if rest is None else np.concatenate([rest, array])
        while len(rest) >= rows:
            yield rest[:rows]
            rest = rest[rows:]
    if rest is not None and len(rest):
        yield rest


def _write(codes: NDArray[np.uint8], folder: str, name: str, limit: Permissions) -> Shard:
    rows, width = codes.shape
    content = codes.tobytes()
    table = pa.table({"codes": pa.Array.from_buffers(pa.binary(width), rows, [None, pa.py_buffer(content)])})
    with storage.replacing(storage.join(folder, name), limit) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return Shard(name, rows, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True, eq=False)
class Shards(Sequence[NDArray[np.uint8]]):
    """The shards of one table. Indexing reads one of them, as (rows, bytes) packed codes.

    Attributes:
        former_fingerprint: If an earlier release wrote them, the `fingerprint` that it gave them.
    """

    folder: str
    codec: TableCodec
    files: tuple[Shard, ...]
    former_fingerprint: str | None = None

    @staticmethod
    def found_at(folder: str) -> bool:
        """Whether ``folder`` holds a finished set of shards."""
        filesystem, path = storage.resolve(storage.join(folder, MANIFEST))
        return bool(filesystem.get_file_info(path).type == FileType.File)

    @classmethod
    def open(cls, folder: str) -> Shards:
        """Read a manifest of any version."""
        location = storage.join(folder, MANIFEST)
        damaged = ValueError(f"the manifest in {folder} is damaged; quantize the table again")
        try:
            stored = json.loads(storage.read_bytes(location))
            version = FORMAT.check(stored["version"], location)
            if version > 1 and stored["sha256"] != _digest(stored["codec"], stored["shards"]):
                raise damaged
            manifest = FORMAT.upgraded(stored, version, location)
            files = tuple(Shard(each["name"], each["rows"], each["sha256"]) for each in manifest["shards"])
            return cls(folder, from_record(manifest["codec"], location), files, manifest.get("former_fingerprint"))
        except (UnicodeError, json.JSONDecodeError, KeyError, TypeError) as error:
            raise damaged from error

    def manifest(self) -> Record:
        """What `open` reads."""
        files = [{"name": shard.name, "rows": shard.rows, "sha256": shard.sha256} for shard in self.files]
        codec = to_record(self.codec)
        return {"version": FORMAT.version, "codec": codec, "shards": files, "sha256": _digest(codec, files)}

    @property
    def sizes(self) -> list[int]:
        """The rows in each shard."""
        return [shard.rows for shard in self.files]

    @property
    def fingerprint(self) -> str:
        """A digest of the codes and of what they mean. It does not depend on where they are."""
        return _digest(to_record(self.codec), [shard.sha256 for shard in self.files])

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:  # type: ignore[override]
        shard = self.files[index]
        location = storage.join(self.folder, shard.name)
        damaged = ValueError(f"{location} is not the shard that its manifest describes; quantize the table again")
        try:
            content = pa.ipc.open_file(storage.read_bytes(location)).get_batch(0)["codes"].buffers()[1]
        except pa.ArrowInvalid as error:
            raise damaged from error
        codes = np.frombuffer(content, np.uint8)[: shard.rows * self.codec.row_bytes]
        if hashlib.sha256(codes.data).hexdigest() != shard.sha256:
            raise damaged
        return codes.reshape(shard.rows, -1)
