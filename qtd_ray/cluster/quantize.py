"""A table into shards, in streaming passes on Ray Data: for the statistics, again if by subject, and for the codes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from qtd_ray.cluster.folder import JobFolder
from qtd_ray.cluster.locations import input_at, require_readable
from qtd_ray.cluster.pool import on_tasks
from qtd_ray.cluster.resources import Resources
from qtd_ray.cluster.watch import UNWATCHED, Watcher
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.shards import MANIFEST, Shard, Shards, shard_digests, write_shards
from qtd_ray.io import ReadOptions, Source, open_source, permissions_of
from qtd_ray.io.permissions import Permissions
from qtd_ray.io.storage import Location

_MOST_TASKS = 2048
"""The same on every cluster, so that the shards are too."""


def shard_folder(location: Location) -> JobFolder:
    """The folder of a quantizing job."""
    return JobFolder(location, "shards", MANIFEST)


def quantize(
    data: Any,
    out: Location,
    *,
    read: ReadOptions | None = None,
    codec: CodecConfig | None = None,
    overwrite: bool = False,
    watcher: Watcher = UNWATCHED,
) -> Shards:
    """Encode a table as shards in the folder ``out``. Call it inside `connect`.

    Args:
        data: Whatever `open_source` takes.
        overwrite: Whether to replace finished shards. They stay until the whole table has been read without error.
    """
    Resources().require(1, watcher)
    folder = shard_folder(out)
    if folder.finished and not overwrite:
        raise FileExistsError(f"{folder.location} already holds shards: pass --overwrite to replace them")
    passes = _Passes(_open(data, read, watcher))
    table_codec = TableCodec.from_passes(partial(_statistics, passes, watcher), codec or CodecConfig())
    for notice in table_codec.notices:
        watcher.notice(notice)

    folder.start({})
    files: list[Shard] = []
    encode = partial(passes.encode, table_codec, folder.location, folder.id, permissions_of(passes.source))
    with watcher.stage("Encoding", table_codec.rows) as advance:
        for written in on_tasks(encode, passes.tasks):
            files += written
            advance(sum(shard.rows for shard in files), "")
    shards = Shards(folder.location, table_codec, tuple(sorted(files, key=lambda shard: shard.name)))
    if sum(shards.sizes) != table_codec.rows:
        raise OSError("the table changed while it was being read: quantize it again")
    folder.finish((shard.name for shard in files), shards.manifest())
    return shards


def holds_table(shards: Shards, data: Any, read: ReadOptions | None, watcher: Watcher = UNWATCHED) -> bool:
    """Whether ``shards`` are what their codec makes of a table. Nothing is written."""
    passes = _Passes(_open(data, read, watcher))
    if passes.source.schema.names != shards.codec.schema.names:
        return False
    with watcher.stage("Comparing"):
        digests = [each for part in on_tasks(partial(passes.digests, shards.codec), passes.tasks) for each in part]
    return sorted(digests) == sorted(shard.sha256 for shard in shards.files)


def _open(data: Any, read: ReadOptions | None, watcher: Watcher) -> Source:
    if isinstance(data, str | os.PathLike):
        require_readable(data := input_at(data))
    rows = 0

    def count(more: int) -> None:
        nonlocal rows
        advance(rows := rows + more, "")

    with watcher.stage("Reading") as advance:
        return open_source(data, read, on_rows=count, on_notice=watcher.notice)


def _statistics(passes: _Passes, watcher: Watcher, config: CodecConfig) -> TableStats:
    # Made first, so that a setting for a misspelt column is refused before any work.
    stats = TableStats.gather(passes.source.schema, [], config)
    with watcher.stage("Measuring", len(passes.tasks)) as advance:
        for done, part in enumerate(on_tasks(partial(passes.measure, config), passes.tasks), 1):
            stats = stats.merge(part)
            advance(done, f"{stats.rows:,} rows")
    return stats


@dataclass(frozen=True)
class _Passes:
    """What one task does in each pass. A task reads some consecutive fragments of the source, a batch at a time."""

    source: Source

    @property
    def tasks(self) -> range:
        return range(max(1, min(len(self.source.fragments), _MOST_TASKS)))

    def measure(self, config: CodecConfig, task: int) -> TableStats:
        return TableStats.gather(self.source.schema, self._tables(task), config)

    def encode(self, codec: TableCodec, folder: str, job: str, limit: Permissions, task: int) -> list[Shard]:
        return write_shards(self._tables(task), codec, folder, f"codes-{job}-{task:04d}", limit)

    def digests(self, codec: TableCodec, task: int) -> list[str]:
        return shard_digests(self._tables(task), codec)

    def _tables(self, task: int) -> Iterator[pa.Table]:
        start, stop = (len(self.source.fragments) * edge // len(self.tasks) for edge in (task, task + 1))
        for fragment in self.source.fragments[start:stop]:
            yield from self.source.read(fragment)
