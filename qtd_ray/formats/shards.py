"""A quantized table on disk: Arrow IPC files of packed bit codes, and a manifest that is written last.

Shards hold the real rows, in code form. Guard them as you guard the table.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.fs import FileType

from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.codec import from_record, to_record
from qtd_ray.io import storage

MANIFEST = "_shards.json"
FORMAT_VERSION = 1
SHARD_CELLS = 1 << 20
"""Small, so that the shards that training holds at a time come from all over a table, even a sorted one."""


@dataclass(frozen=True)
class Shard:
    """One file of codes."""

    name: str
    rows: int
    sha256: str


def write_shards(tables: Iterable[pa.Table], codec: TableCodec, folder: str, prefix: str) -> list[Shard]:
    """Encode a stream of tables into files named ``prefix``-00000.arrow and so on. Memory holds about one of each."""
    layout = codec.layout
    codes = (layout.pack(codec.encode(table)) for table in tables)
    chunks = _rechunk(codes, max(1, SHARD_CELLS // len(layout.fields)))
    return [_write(chunk, folder, f"{prefix}-{number:05d}.arrow") for number, chunk in enumerate(chunks)]


def _rechunk(arrays: Iterable[NDArray[np.uint8]], rows: int) -> Iterator[NDArray[np.uint8]]:
    rest = None
    for array in arrays:
        rest = array if rest is None else np.concatenate([rest, array])
        while len(rest) >= rows:
            yield rest[:rows]
            rest = rest[rows:]
    if rest is not None and len(rest):
        yield rest


def _write(codes: NDArray[np.uint8], folder: str, name: str) -> Shard:
    rows, width = codes.shape
    content = codes.tobytes()
    table = pa.table({"codes": pa.Array.from_buffers(pa.binary(width), rows, [None, pa.py_buffer(content)])})
    with storage.replacing(storage.join(folder, name)) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return Shard(name, rows, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True, eq=False)
class Shards(Sequence[NDArray[np.uint8]]):
    """The shards of one table. Indexing reads one of them, as (rows, bytes) packed codes."""

    folder: str
    codec: TableCodec
    files: tuple[Shard, ...]

    @staticmethod
    def found_at(folder: str) -> bool:
        """Whether ``folder`` holds a finished set of shards."""
        filesystem, path = storage.resolve(storage.join(folder, MANIFEST))
        return bool(filesystem.get_file_info(path).type == FileType.File)

    @classmethod
    def open(cls, folder: str) -> Shards:
        """Read the manifest."""
        try:
            manifest = json.loads(storage.read_bytes(storage.join(folder, MANIFEST)))
        except json.JSONDecodeError as error:
            raise ValueError(f"the manifest in {folder} is damaged; quantize the table again") from error
        if manifest["version"] > FORMAT_VERSION:
            raise ValueError(f"the shards in {folder} are from a newer qtd-ray; upgrade, or quantize the table again")
        return cls(folder, from_record(manifest["codec"], folder), tuple(Shard(**each) for each in manifest["shards"]))

    def manifest(self) -> dict[str, Any]:
        """What `open` reads."""
        return {"version": FORMAT_VERSION, "codec": to_record(self.codec), "shards": [*map(asdict, self.files)]}

    @property
    def sizes(self) -> list[int]:
        """The rows in each shard."""
        return [shard.rows for shard in self.files]

    @property
    def fingerprint(self) -> str:
        """A digest of the codes and of what they mean. It does not depend on where they are."""
        content = json.dumps([to_record(self.codec), [shard.sha256 for shard in self.files]], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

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
        codes = np.frombuffer(content, np.uint8)[: shard.rows * self.codec.layout.bytes]
        if hashlib.sha256(codes.data).hexdigest() != shard.sha256:
            raise damaged
        return codes.reshape(shard.rows, -1)
