"""Batch generation: a request cut into parts, each drawn and written as one Parquet file by a pool of actors."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import ray

from qtd_ray.cluster.folder import JobFolder
from qtd_ray.cluster.pool import on_actors
from qtd_ray.cluster.resources import Share, assigned_device
from qtd_ray.cluster.snapshot import Snapshot
from qtd_ray.cluster.watch import UNWATCHED, Watcher
from qtd_ray.io import storage, stream_bytes, write_table
from qtd_ray.request import Request
from qtd_ray.synthesizer import Synthesizer

FORMAT_VERSION = 1
_PARTS, _FEWEST_PART_ROWS, _MOST_PART_ROWS = 64, 1 << 14, 1 << 20

Task = Callable[[Synthesizer, Request], Iterable[pa.Table]]
"""Makes the rows of one part: `Synthesizer.stream` or `Synthesizer.scored`."""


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
    request: Request,
    out: storage.Location,
    *,
    task: Task = Synthesizer.stream,
    share: Share | None = None,
    max_workers: int | None = None,
    overwrite: bool = False,
    watcher: Watcher = UNWATCHED,
) -> Generated:
    """Write the rows that ``model.stream(request)`` gives into the folder ``out``. Call it inside `connect`.

    If the same job was cut short there, only the missing parts are made.

    Args:
        share: What each actor asks for. By default one CPU, and a GPU if the cluster has any.
        max_workers: The most actors. By default, as many as the cluster can hold.
        overwrite: Whether to replace the rows of a different job. Other files are never touched.
    """
    share = share or Share.choose()
    if max_workers is not None and max_workers < 1:
        raise ValueError(f"max_workers must be at least 1, not {max_workers}")
    share.require(1)
    folder = JobFolder(out, "rows")
    _check(model, request, task)
    snapshot = Snapshot.of(model)
    part_rows = _part_rows(request.rows, model.block_rows, share)
    _continue_or_start(folder, _plan(snapshot, request, task, part_rows), overwrite)
    request = replace(request, seed=folder.plan["seed"])

    parts = {f"part-{i:05d}-{folder.id}.parquet": part.rows for i, part in enumerate(request.split(part_rows))}
    present, total = folder.names(), sum(parts.values())
    missing = [i for i, name in enumerate(parts) if name not in present]
    done = reused = sum(rows for name, rows in parts.items() if name in present)
    if missing:
        job = _Job(snapshot, request, task, part_rows, [storage.join(folder.location, name) for name in parts])
        with watcher.stage("Generating", total) as advance:
            for rows in on_actors(partial(_prepare, ray.put(job)), missing, share, max_workers or share.capacity()):
                advance(done := done + rows, "")
    folder.finish(parts, {"version": FORMAT_VERSION, "rows": total, "seed": request.seed, "files": parts})
    return Generated(folder.location, total, folder.plan["seed"], reused)


def _check(model: Synthesizer, request: Request, task: Task) -> None:
    """Refuse a bad request before anything is deleted or started."""
    list(task(model, next(request.split(1))))
    if task is Synthesizer.stream and request.fill is None and isinstance(request.given, pa.Table):
        for block in request.split(_FEWEST_PART_ROWS):
            model.codec.condition(block.given, block.rows)


def _part_rows(rows: int, block_rows: int, share: Share) -> int:
    """Whole blocks, so that a part has the rows that one big request has there. The pool's size plays no part."""
    if share.gpus:
        return _MOST_PART_ROWS  # About a second's work, and whole blocks on any device.
    return block_rows * -(-min(max(rows // _PARTS, _FEWEST_PART_ROWS), _MOST_PART_ROWS) // block_rows)


def _plan(model: Snapshot, request: Request, task: Task, part_rows: int) -> dict[str, Any]:
    given: Any = request.given
    if isinstance(given, pa.Table):
        digest = hashlib.sha256()
        for chunk in stream_bytes([given], "arrow"):
            digest.update(chunk)
        given = digest.hexdigest()
    return asdict(request.config) | {
        "model": model.version,
        "task": task.__name__,
        "rows": request.rows,
        "draws": request.draws,
        "best of": request.best_of,
        "first row": request.first_row,
        "given": given,
        "columns to fill": request.fill,
        "seed": request.seed,
        "rows per part": part_rows,
    }


def _continue_or_start(folder: JobFolder, plan: Mapping[str, Any], overwrite: bool) -> None:
    if folder.id:
        differences = folder.differences(plan)
        if not differences and not (folder.finished and plan["seed"] is None):
            return
        if not overwrite:
            whose = f"rows of a job that differs in: {', '.join(differences)}" if differences else "finished rows"
            raise FileExistsError(f"{folder.location} holds {whose}. Pass --overwrite to replace them")
    folder.start(plan)


@dataclass(frozen=True)
class _Job:
    """All that an actor needs."""

    model: Snapshot
    request: Request
    task: Task
    part_rows: int
    locations: list[str]


def _prepare(reference: ray.ObjectRef[_Job]) -> Callable[[int], int]:
    job = ray.get(reference)
    model = job.model.load(assigned_device())
    parts = list(job.request.split(job.part_rows))
    return lambda i: write_table(job.task(model, parts[i]), job.locations[i])
