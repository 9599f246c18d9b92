"""A training job from end to end: shards, data-parallel training on Ray Train, the report and the MLflow run."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qtd_ray.cluster.folder import JobFolder, remove_if_empty
from qtd_ray.cluster.locations import input_at, output_at, require_readable
from qtd_ray.cluster.quantize import holds_table, quantize, shard_folder
from qtd_ray.cluster.train.group import Group, has_checkpoint
from qtd_ray.cluster.train.worker import ReportRows
from qtd_ray.cluster.watch import UNWATCHED, Watcher
from qtd_ray.codec.config import CodecConfig
from qtd_ray.formats.shards import Shards
from qtd_ray.io import ReadOptions, open_source, storage
from qtd_ray.models.config import ModelConfig
from qtd_ray.report import compare
from qtd_ray.report.inputs import FEWEST_ROWS
from qtd_ray.report.page import check_page
from qtd_ray.tracking import Record, Registration, Run
from qtd_ray.training import TrainConfig

_REPORT_NOTE = (
    "This report was made during training, from a sample of the real rows as the codec stores them, without keys. "
    "To check the original table's rules and identifiers, and to search all of it for copies, run qtd-ray report."
)


@dataclass(frozen=True)
class Trained:
    """Where the results of a training job are.

    Attributes:
        verdict: The report's headline. Like ``report``, it is None if the table allows no report.
    """

    model: str
    report: str | None
    verdict: str | None
    record: Record


def train(
    data: Any,
    out: storage.Location,
    *,
    read: ReadOptions | None = None,
    codec: CodecConfig | None = None,
    model: ModelConfig | None = None,
    training: TrainConfig | None = None,
    group: Group | None = None,
    resume: bool = False,
    overwrite: bool = False,
    register: Registration | None = None,
    watcher: Watcher = UNWATCHED,
) -> Trained:
    """Train a model and write it to ``out``, with its report beside it. Call it inside `connect`.

    Until the job has finished, its checkpoints are in the folder ``out`` + ".work".

    Args:
        data: A folder of shards, or a table, which is then quantized by ``read`` and ``codec``.
        resume: Whether to continue an unfinished job for ``out``. Its data and settings must be these.
        overwrite: Whether to discard an unfinished job for ``out``.
    """
    model, training, group = model or ModelConfig(), training or TrainConfig(), (group or Group()).resolved(watcher)
    work = _beside(out := output_at(out), ".work")
    folder = JobFolder(storage.join(work, "checkpoints"), "checkpoints")
    storage.check_writable(out)
    check_page(_beside(out, ".report.html"))
    resume = _may_resume(folder, resume, overwrite)
    own_shards = storage.join(work, "_shards")
    if resume:
        _upgrade_fingerprint(folder, _given_shards(data) or own_shards)
        model = replace(model, stop=model.stop or folder.settings["stop"])  # An earlier release recorded its default.
    if resume and not _given_shards(data) and Shards.found_at(own_shards):
        # The checkpoint knows the cells of these shards, and another release would fit others.
        shards = Shards.open(own_shards)
        fingerprint = shards.fingerprint if holds_table(shards, data, read, watcher) else None
    else:
        shards = _shards(data, own_shards, read, codec, watcher)
        fingerprint = shards.fingerprint
    settings = {"data": fingerprint} | asdict(model) | asdict(training)
    if not resume or "codec" in folder.settings:
        settings["codec"] = zlib.crc32(json.dumps(asdict(codec or CodecConfig()), sort_keys=True).encode())
    if not resume:
        folder.start(settings)
    elif differences := folder.differences(settings):
        raise ValueError(
            f"cannot resume the job in {work}, which differs in: {', '.join(differences)}. "
            "Repeat its data and settings, or pass --overwrite in place of --resume to start again"
        )

    run = Run(f"job-{folder.id}", _params(folder.settings, shards, group), required=register is not None)
    run.log_document("kept.json", shards.codec.kept())
    try:
        samples = group.train(shards, model, replace(training, seed=folder.settings["seed"]), out, folder, run, watcher)
    except BaseException:
        run.fail()
        raise
    trained = _publish(out, samples, run, register, watcher)
    folder.remove()
    if (own := shard_folder(own_shards)).id:
        own.remove()
    remove_if_empty(work)
    return trained


def _beside(location: str, suffix: str) -> str:
    """``location`` with a longer name. A URI's query stays at the end."""
    path, mark, query = location.partition("?") if "://" in location else (location, "", "")
    return path + suffix + mark + query


def _may_resume(folder: JobFolder, resume: bool, overwrite: bool) -> bool:
    if resume and overwrite:
        raise ValueError("pass --resume or --overwrite, not both")
    unfinished = has_checkpoint(folder)
    if unfinished and not (resume or overwrite):
        raise FileExistsError(
            f"{folder.location} holds an unfinished job: pass --resume to continue it, or --overwrite to start again"
        )
    return resume and unfinished


def _given_shards(data: Any) -> str | None:
    """The folder that ``data`` names, if it holds shards."""
    return location if isinstance(data, str | os.PathLike) and Shards.found_at(location := input_at(data)) else None


def _upgrade_fingerprint(folder: JobFolder, location: str) -> None:
    """A job that an earlier release began knows its shards, at ``location``, by the fingerprint that they had then."""
    if Shards.found_at(location) and (shards := Shards.open(location)).former_fingerprint == folder.settings["data"]:
        folder.amend(data=shards.fingerprint)


def _shards(data: Any, spare: str, read: ReadOptions | None, codec: CodecConfig | None, watcher: Watcher) -> Shards:
    if not (location := _given_shards(data)):
        return quantize(data, spare, read=read, codec=codec, overwrite=True, watcher=watcher)
    if read not in (None, ReadOptions()) or codec not in (None, CodecConfig()):
        raise ValueError(f"{location} is already quantized: options for reading and for columns belong to `quantize`")
    require_readable(location)
    return Shards.open(location)


def _params(settings: Mapping[str, Any], shards: Shards, group: Group) -> dict[str, Any]:
    table = {"rows": sum(shards.sizes), "columns": len(shards.codec.schema), "bits": shards.codec.layout.bits}
    chosen = {name: value for name, value in {**settings, "subject": shards.codec.subject}.items() if value is not None}
    return chosen | table | {"workers": group.workers, "per_worker": group.resources}


def _publish(out: str, samples: ReportRows, run: Run, register: Registration | None, watcher: Watcher) -> Trained:
    """Write the report beside the model, and log both."""
    with TemporaryDirectory() as folder, watcher.stage("Reporting"):
        holdout = samples.held_out if len(samples.held_out) >= FEWEST_ROWS else None
        try:
            real = open_source(samples.trained_on, guess=False)
            report = compare(real, samples.synthetic, holdout=holdout, codec=samples.kinds, names={"synthetic": out})
        except ValueError as error:
            watcher.notice(f"there is no report: {error}")
            return Trained(out, None, None, run.finish(out, None, register))
        report.figures["notes"].append(_REPORT_NOTE)
        report.save(Path(folder, "report.html"))
        for file in Path(folder).iterdir():
            with storage.replacing(_beside(out, f".{file.name}")) as copy:
                copy.write(file.read_bytes())
        run.log(0, {f"report/{name}": value for name, value in report.scores.items()})
        return Trained(out, _beside(out, ".report.html"), report.headline, run.finish(out, Path(folder), register))
