"""The commands that work in this process."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from typer import Argument, Option

import qtd_ray
from qtd_ray.cli.console import progress, say, training_progress
from qtd_ray.cli.flags import (
    BestOf,
    CodecFlags,
    Data,
    Device,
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
from qtd_ray.cli.outputs import check_apart, check_table_output, emit, has_types

TableOut = Annotated[
    str | None,
    Option(metavar="FILE", help="A .parquet, .csv, .tsv, .arrow, .jsonl or .npy file. By default, CSV on the output."),
]


def fit(
    data: Data,
    *,
    out: Annotated[str, Option(metavar="FILE", help="The model file to write.")],
    training: TrainFlags,
    codec: CodecFlags,
    model: ModelFlags,
    device: Device = None,
    read: ReadFlags,
) -> None:
    """Learn a table in this process."""
    from qtd_ray.io.storage import check_writable

    check_apart(out, data)
    check_writable(out)
    configs: dict[str, Any] = {"codec": codec.build(), "model": model.build(), "training": training.build()}
    source = read.open(data)
    with training_progress() as on_progress:
        fitted = qtd_ray.Synthesizer.fit(source, **configs, device=device, on_progress=on_progress)
    fitted.save(out)
    say(f"Learnt {fitted.codec.rows:,} rows of {len(fitted.codec.schema):,} columns; wrote the model to {out}")


def sample(
    model: Model,
    *,
    rows: Rows = None,
    out: TableOut = None,
    seed: Seed = None,
    given: GivenFlags,
    sampling: SampleFlags,
    device: Device = None,
    read: ReadFlags,
) -> None:
    """Draw new rows from a model."""
    check_table_output(out, model, given.given_file)
    synthesizer = qtd_ray.load(model, device)
    request = given.request(synthesizer.codec, rows, seed, sampling, read)
    emit(synthesizer.stream(request), out, "Sampling", request.rows, given.given_file)


def impute(
    model: Model,
    data: Data,
    *,
    out: TableOut = None,
    fill: Fill = None,
    best_of: BestOf = 1,
    draws: Annotated[
        int, Option(min=1, metavar="N", help="Stack this many completed tables, numbered in a column 'draw'.")
    ] = 1,
    seed: Seed = None,
    sampling: SampleFlags,
    device: Device = None,
    read: ReadFlags,
) -> None:
    """Fill the empty cells of a table, and leave the rest as it is.

    Each gap gets a random draw given the rest of its row, which keeps spreads and correlations. To be right about
    single cells more often, use --best-of.
    """
    check_table_output(out, model, data)
    synthesizer = qtd_ray.load(model, device)
    source = read.open(data, like=synthesizer.codec.schema, guess=has_types(out))
    request = synthesizer.imputation(
        source, columns=fill or None, draws=draws, best_of=best_of, seed=seed, config=sampling.build()
    )
    emit(synthesizer.stream(request), out, "Imputing", request.rows, data)


def likelihood(
    model: Model,
    data: Data,
    *,
    out: TableOut = None,
    draws: Annotated[int, Option(min=2, metavar="N", help="Estimates to average: more give a smaller error.")] = 8,
    sampler: Annotated[
        Literal["exact", "fast"], Option(help="Whose law to score. That of fast has no error, and is far quicker.")
    ] = "exact",
    seed: Seed = None,
    device: Device = None,
    read: ReadFlags,
) -> None:
    """Score how unlikely each row is.

    Adds the columns nll_bound, an upper bound on the row's negative log-likelihood in nats, and nll_error, its
    standard error.
    """
    from qtd_ray.requests import LikelihoodRequest

    check_table_output(out, model, data)
    synthesizer = qtd_ray.load(model, device)
    table = qtd_ray.read_table(read.open(data, like=synthesizer.codec.schema, guess=has_types(out)))
    request = LikelihoodRequest(table, draws, seed, with_rows=True, sampler=sampler)
    emit(synthesizer.stream(request), out, "Scoring", len(table), data)


def report(
    real: Annotated[str, Argument(help="The table that the model learnt from.", show_default=False)],
    synthetic: Annotated[str, Argument(help="The generated table.", show_default=False)],
    *,
    out: Annotated[
        str, Option(metavar="FILE.html", help="The page. Its figures go beside it as JSON.")
    ] = "report.html",
    holdout: Annotated[
        str | None, Option(metavar="TABLE", help="Real rows that the model never saw, to judge sharing by.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="A column to predict, to measure how useful the rows are.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the choice of rows to compare.")] = 0,
    codec: CodecFlags,
    read: ReadFlags,
) -> None:
    """Compare generated rows with real ones, in one offline page."""
    from qtd_ray.io.storage import check_writable
    from qtd_ray.report.page import check_figures, check_page

    if not out.endswith(".html"):
        raise ValueError(f"the report is a web page: end --out with .html, unlike {out}")
    check_apart(out, real, synthetic, holdout)
    check_writable(out)
    (check_page if out == "report.html" else check_figures)(out)
    source = read.open(real)
    with progress("Comparing"):
        result = qtd_ray.compare(
            source,
            synthetic,
            holdout=holdout,
            target=target,
            seed=seed,
            read=read.build(),
            codec=codec.build(),
            names={"real": real},
        )
    result.save(out)
    say(f"{result}\nWrote the report to {out}")
