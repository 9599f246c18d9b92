"""The commands that work on Ray: on the cluster at hand, or else on an embedded one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import qtd_ray
from qtd_ray.cli.console import notices, progress, say
from qtd_ray.cli.flags import (
    BestOf,
    CodecFlags,
    Fill,
    GivenFlags,
    Model,
    ModelFlags,
    ReadFlags,
    Rows,
    SampleFlags,
    Seed,
    TrainFlags,
)
from qtd_ray.cli.outputs import check_apart
from qtd_ray.cluster.watch import Advance, Watcher

if TYPE_CHECKING:
    import pyarrow as pa

    from qtd_ray.cluster.train import Trained

Cpus = Annotated[float, Option(metavar="N", help="CPUs for each worker.")]
Gpus = Annotated[
    float | None,
    Option(metavar="N", help="GPUs for each worker: 0, a fraction or 1. By default 1 if the cluster has any."),
]


def quantize(
    data: Annotated[
        str | None, Argument(help="A table: a file, a folder, a quoted glob or a URI. By default a built-in example.")
    ] = None,
    *,
    out: Annotated[str, Option(metavar="FOLDER", help="Where to write the shards.")] = "out/shards",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the shards that are there.")] = False,
    codec: CodecFlags,
    read: ReadFlags,
) -> None:
    """Encode a table as shards, on Ray Data.

    Shards hold the real rows in code form: guard them as you guard the table.
    """
    from qtd_ray.cluster.quantize import quantize
    from qtd_ray.cluster.runtime import connect

    options: dict[str, Any] = {"read": read.build(), "codec": codec.build()}
    table = _table(data, f"{out.partition('?')[0]}/codes.arrow")
    with connect():
        shards = quantize(table, out, **options, overwrite=overwrite, watcher=ConsoleWatcher())
    say(f"Wrote {sum(shards.sizes):,} rows of {shards.codec.layout.bits:,} bits to {shards.folder}")


def train(
    data: Annotated[
        str | None, Argument(help="A folder of shards, or a table to quantize first. By default a built-in example.")
    ] = None,
    *,
    out: Annotated[str, Option(metavar="FILE", help="The model file. The report goes beside it.")] = "out/model.qtd",
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="How many workers. By default as many as fit, up to 4.")
    ] = None,
    cpus: Cpus = 1,
    gpus: Gpus = None,
    register: Annotated[
        str | None, Option(metavar="NAME[@ALIAS]", help="Add the model to MLflow's registry, and move an alias to it.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the unfinished job for --out, if there is one.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Discard the unfinished job for --out, if any.")] = False,
    checkpoint_seconds: Annotated[float, Option(min=0, metavar="N", help="The time between checkpoints.")] = 30,
    training: TrainFlags,
    codec: CodecFlags,
    model: ModelFlags,
    read: ReadFlags,
) -> None:
    """Learn a table on Ray Train, and log the run and its report to MLflow."""
    table = _table(data, out)
    from qtd_ray.cluster.resources import Resources
    from qtd_ray.cluster.runtime import connect
    from qtd_ray.cluster.train import Group, train
    from qtd_ray.tracking import Registration

    options: dict[str, Any] = {"read": read.build(), "codec": codec.build()}
    options |= {"model": model.build(), "training": training.build()}
    registration = None if register is None else Registration.parse(register)
    with connect():
        group = Group(workers, Resources.choose(cpus, gpus, ConsoleWatcher()), checkpoint_seconds)
        trained = train(
            table,
            out,
            **options,
            group=group,
            resume=resume,
            overwrite=overwrite,
            register=registration,
            watcher=ConsoleWatcher(),
        )
    _tell(trained)
    if registration and trained.record.failure:
        raise OSError(f"the model is safe at {trained.model}, but it was not registered")


def generate(
    model: Model,
    *,
    rows: Rows = None,
    out: Annotated[str, Option(metavar="FOLDER", help="Where to write the Parquet files.")] = "out/rows",
    seed: Seed = None,
    given: GivenFlags,
    impute: Annotated[str | None, Option(metavar="TABLE", help="In place of new rows, fill this table's gaps.")] = None,
    fill: Fill = None,
    best_of: BestOf = 1,
    likelihood: Annotated[str | None, Option(metavar="TABLE", help="In place of new rows, score this table's.")] = None,
    sampling: SampleFlags,
    max_workers: Annotated[
        int | None, Option(min=1, metavar="N", help="The most workers. By default as many as the cluster can hold.")
    ] = None,
    cpus: Cpus = 1,
    gpus: Gpus = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the rows of an earlier job.")] = False,
    read: ReadFlags,
) -> None:
    """Draw many rows on a pool of Ray actors, into a folder of Parquet files.

    If the job is cut short, the same command makes only what is missing. The file _SUCCESS marks the end.
    """
    from qtd_ray.cluster.generate import generate
    from qtd_ray.cluster.locations import input_at
    from qtd_ray.cluster.resources import Resources
    from qtd_ray.cluster.runtime import connect
    from qtd_ray.io import permissions_of
    from qtd_ray.requests import AnyRequest, LikelihoodRequest

    table = impute or likelihood
    if table and ((impute and likelihood) or rows is not None or given.given or given.given_file):
        raise ValueError("--impute and --likelihood go with neither each other, --rows nor conditions")
    if not impute and (fill or best_of > 1):
        raise ValueError("--fill and --best-of go with --impute")
    # Or Ray's core prints a long and harmless error about Ray Data's own actors, on every run.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    check_apart(f"{out.partition('?')[0]}/part.parquet", table, given.given_file)
    with connect():
        synthesizer = qtd_ray.load(input_at(model), "cpu")
        if table:
            source = read.open(input_at(table), like=synthesizer.codec.schema)
        if likelihood:
            request: AnyRequest = LikelihoodRequest(qtd_ray.read_table(source), seed=seed, with_rows=True)
        elif impute:
            settings = {"best_of": best_of, "seed": seed, "config": sampling.build()}
            request = synthesizer.imputation(source, columns=fill or None, **settings)
        else:
            request = given.request(synthesizer.codec, rows, seed, sampling, read)
        made = generate(
            synthesizer,
            request,
            out,
            resources=Resources.choose(cpus, gpus, ConsoleWatcher()),
            max_workers=max_workers,
            overwrite=overwrite,
            limit=permissions_of(source if table else given.given_file),
            watcher=ConsoleWatcher(),
        )
    reused = f", {made.reused:,} of them from an earlier job" if made.reused else ""
    say(f"Rows:   {made.location} ({made.rows:,} with seed {made.seed}{reused})")


class ConsoleWatcher(Watcher):
    """Shows a job on standard error."""

    def notice(self, text: str) -> None:
        notices([text])

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            say(f"{name}...")
        with progress(name, total) as bar:
            yield bar.update


def _table(data: str | None, out: str) -> str | pa.Table:
    """The input, checked before a cluster is started for it."""
    from qtd_ray.cluster.example import example_table
    from qtd_ray.cluster.locations import input_at, output_at
    from qtd_ray.io.listing import list_files

    if data is None:
        notices(["no table was given, so this is the built-in example: 442 diabetes patients"])
        return example_table()
    check_apart(output_at(out), location := input_at(data))
    list_files(location)
    return location


def _tell(trained: Trained) -> None:
    record = trained.record
    say(f"Model:  {trained.model}")
    if trained.report:
        say(f"Report: {trained.report} ({trained.verdict})")
    if record.failure:
        say(f"warning: the run was not logged in full to {record.store}: {record.failure}")
    else:
        say(f"Run:    {record.model} (see it with: mlflow ui --backend-store-uri {record.store})")
