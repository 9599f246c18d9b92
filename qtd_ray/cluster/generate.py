"""Batch generation: a request cut into parts, each drawn and written as one Parquet file by a pool of actors."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import ray

from qtd_ray.cluster.folder import JobFolder
from qtd_ray.cluster.pool import on_actors
from qtd_ray.cluster.resources import Resources, assigned_device
from qtd_ray.cluster.snapshot import Snapshot
from qtd_ray.cluster.watch import UNWATCHED, Watcher
from qtd_ray.io import storage, stream_bytes, write_table
from qtd_ray.io.permissions import PRIVATE, PUBLIC, Permissions
from qtd_ray.models.base import SampleConfig
from qtd_ray.requests import AnyRequest
from qtd_ray.synthesizer import Synthesizer

FORMAT_VERSION = 1
_PARTS, _FEWEST_PART_ROWS, _MOST_PART_ROWS = 64, 1 << 14, 1 << 20


@dataclass(frozen=True)
class Generated:
    """A finished folder of rows.

    Attributes:
        reused: How many of the rows an earlier job had already written.
    """

    location: str
    rows: int
    seed: int
    reused: int


def generate(
    model: Synthesizer,
    request: AnyRequest,
    out: storage.Location,
    *,
    resources: Resources | None = None,
    max_workers: int | None = None,
    overwrite: bool = False,
    limit: Permissions = PRIVATE,
    watcher: Watcher = UNWATCHED,
) -> Generated:
    """Write the rows that ``model.stream(request)`` gives into the folder ``out``. Call it inside `connect`.

    If the same job was cut short there, only the parts that are missing or damaged are made.

    Args:
        resources: What each actor asks for. By default one CPU, and a GPU if the cluster has any.
        max_workers: The most actors. By default, as many as the cluster can hold.
        overwrite: Whether to replace the rows of a different job. Other files are never touched.
        limit: The most that the files may allow, if the request has a table: see `permissions_of`.
    """
    if max_workers is not None and max_workers < 1:
        raise ValueError(f"max_workers must be at least 1, not {max_workers}")
    _check(model, request)
    resources = resources or Resources.choose(watcher=watcher)
    resources.require(1, watcher)
    folder = JobFolder(out, "rows")
    snapshot = Snapshot(model.to_bytes())
    part_rows = _part_rows(request.rows, model.block_rows, resources)
    _continue_or_start(folder, _settings(snapshot, request, part_rows), overwrite)
    request = replace(request, seed=folder.settings["seed"])

    requests: Iterator[AnyRequest] = request.split(part_rows)
    parts = {f"part-{i:05d}-{folder.id}.parquet": part.rows for i, part in enumerate(requests)}
    whole, total = _whole_parts(folder, parts), sum(parts.values())
    missing = [i for i, name in enumerate(parts) if name not in whole]
    done = reused = sum(parts[name] for name in whole)
    if missing:
        folder.reopen()
        job = _Job(snapshot, request, part_rows, [storage.join(folder.location, name) for name in parts], limit)
        with watcher.stage("Generating", total) as advance:
            for rows in on_actors(partial(_prepare, ray.put(job)), missing, resources, max_workers or len(missing)):
                advance(done := done + rows, "")
    folder.finish(parts, {"version": FORMAT_VERSION, "rows": total, "seed": request.seed, "files": parts})
    return Generated(folder.location, total, folder.settings["seed"], reused)


def _check(model: Synthesizer, request: AnyRequest) -> None:
    """Refuse a bad request before anything is deleted or started: answer its first row, and compile all its table."""
    rows: Iterator[AnyRequest] = request.split(1)
    model.generate([next(rows)])
    if request.table is not None:
        deque(model.blocks(request), maxlen=0)


def _part_rows(rows: int, block_rows: int, resources: Resources) -> int:
    """The rows of one file: whole blocks, so that a seed gives the rows of `stream`, whatever the pool's size."""
    if resources.gpus:
        return _MOST_PART_ROWS  # About a second's work, and whole blocks on any device.
    return block_rows * -(-min(max(rows // _PARTS, _FEWEST_PART_ROWS), _MOST_PART_ROWS) // block_rows)


def _settings(model: Snapshot, request: AnyRequest, part_rows: int) -> dict[str, Any]:
    """All that decides the rows, as `JobFolder` keeps it. A table stands there as its digest."""
    settings = {"model": model.version, "rows": request.rows, "rows per part": part_rows}
    for name, value in ((each.name, getattr(request, each.name)) for each in fields(request)):
        if isinstance(value, SampleConfig):
            settings |= asdict(value)
        else:
            settings[name.replace("_", " ")] = _digest(value) if isinstance(value, pa.Table) else value
    return settings


def _digest(table: pa.Table) -> str:
    digest = hashlib.sha256()
    for chunk in stream_bytes([table], "arrow"):
        digest.update(chunk)
    return digest.hexdigest()


def _continue_or_start(folder: JobFolder, settings: Mapping[str, Any], overwrite: bool) -> None:
    if folder.id:
        differences = folder.differences(settings)
        if not differences and not (folder.finished and settings["seed"] is None):
            return
        if not overwrite:
            whose = f"rows of a job that differs in: {', '.join(differences)}" if differences else "finished rows"
            raise FileExistsError(f"{folder.location} holds {whose}. Pass --overwrite to replace them")
    folder.start(settings)


def _whole_parts(folder: JobFolder, parts: Mapping[str, int]) -> set[str]:
    """Those of ``parts`` that are in the folder, with a Parquet footer that counts their rows."""
    filesystem, path = storage.resolve(folder.location)

    def is_whole(name: str) -> bool:
        try:
            return bool(pq.read_metadata(f"{path}/{name}", filesystem=filesystem).num_rows == parts[name])
        except (pa.ArrowInvalid, OSError):
            return False

    present = list(parts.keys() & folder.names())
    with ThreadPoolExecutor() as threads:
        return set(compress(present, threads.map(is_whole, present)))


@dataclass(frozen=True)
class _Job:
    """All that an actor needs."""

    model: Snapshot
    request: AnyRequest
    part_rows: int
    locations: list[str]
    limit: Permissions


def _prepare(reference: ray.ObjectRef[_Job]) -> Callable[[int], int]:
    job = ray.get(reference)
    model = job.model.load(assigned_device())
    parts = list(job.request.split(job.part_rows))
    limit = PUBLIC if job.request.table is None else job.limit
    return lambda i: write_table(model.stream(parts[i]), job.locations[i], limit)
