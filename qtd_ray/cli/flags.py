"""The arguments and flags that commands share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from qtd_ray.cli.console import progress
from qtd_ray.cli.groups import Flags

if TYPE_CHECKING:
    import pyarrow as pa

    from qtd_ray.codec.config import CodecConfig
    from qtd_ray.codec.table import TableCodec
    from qtd_ray.io import ReadOptions, Source
    from qtd_ray.models.base import SampleConfig
    from qtd_ray.models.config import ModelConfig
    from qtd_ray.requests import Request
    from qtd_ray.training import TrainConfig

Data = Annotated[str, Argument(help="A table: a file, a folder, a quoted glob or a URI.", show_default=False)]
Model = Annotated[str, Argument(help="A model: a file, a URI, models:/name@alias or runs:/...", show_default=False)]
Seed = Annotated[int | None, Option(min=0, metavar="N", help="Makes the result repeatable.")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where to compute. By default a GPU if there is one.")]
Rows = Annotated[int | None, Option(min=0, metavar="N", help="How many rows. By default as many as were learnt from.")]
Fill = Annotated[list[str] | None, Option(metavar="NAME", help="Fill only this column. Repeatable. By default, all.")]
BestOf = Annotated[
    int,
    Option(min=1, metavar="N", help="Fill each gap with a best guess: the commonest or the median of N draws, say 25."),
]


@dataclass(frozen=True, kw_only=True)
class ReadFlags(Flags):
    """How to read a table."""

    section = "read"
    drop: Annotated[list[str] | None, Option(metavar="NAME", help="Leave this column out. Repeatable.")] = None
    keep: Annotated[list[str] | None, Option(metavar="NAME", help="Read only this column. Repeatable.")] = None
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="NAME=TYPE", help="A column's type: text, int, float, bool, date... Repeatable."),
    ] = None
    nulls: Annotated[
        list[str] | None, Option("--null", metavar="TEXT", help="A text that means no value. Repeatable.")
    ] = None
    delimiter: Annotated[str | None, Option(metavar="CHAR", help="What separates cells; 'tab' for a tab.")] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    date_order: Annotated[str | None, Option(metavar="dmy|mdy", help="Whether the day or the month is first.")] = None
    last_year: Annotated[int | None, Option(metavar="YEAR", help="The latest year that two digits can stand for.")] = (
        None
    )
    encoding: Annotated[str | None, Option(metavar="NAME", help="The text's encoding, if not UTF-8.")] = None
    header_row: Annotated[int | None, Option(metavar="N", help="The row of column names, from 1; 0 if none.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet, if not the first.")] = None

    def build(self) -> ReadOptions:
        from qtd_ray.io import ReadOptions

        delimiter = "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
        return self._build(ReadOptions, types=_pairs(self.types, "--type zip=text"), delimiter=delimiter)

    def open(self, data: str, like: pa.Schema | None = None, guess: bool = True) -> Source:
        """Open a table, showing progress."""
        from qtd_ray.io import open_source

        with progress("Reading") as bar:
            return open_source(data, self.build(), like=like, guess=guess, on_rows=bar.advance)


@dataclass(frozen=True, kw_only=True)
class CodecFlags(Flags):
    """How to cut columns into cells."""

    section = "codec"
    columns: Annotated[
        list[str] | None,
        Option(
            "--column", metavar="NAME=KIND", help="A column's kind: number, category, timestamp, key, text or vector."
        ),
    ] = None
    rules: Annotated[
        list[str] | None,
        Option(
            "--rule", metavar="RULE", help="What holds in every row: 'a <= b', 'c = a * b' or 'if a = 0 then b = 0'."
        ),
    ] = None
    discover: Annotated[
        bool | None, Option("--discover/--no-discover", help="Whether to look for other rules. By default, yes.")
    ] = None
    ignore: Annotated[
        list[str] | None,
        Option(metavar="RULE|NAME", help="Drop a found rule, as inspect lists it, or all about a column. Repeatable."),
    ] = None
    min_count: Annotated[
        int | None, Option(metavar="N", help="Withhold what fewer rows, or subjects, than this have. By default 5.")
    ] = None
    subject: Annotated[
        str | None, Option(metavar="NAME", help="The column that says whose a row is. By default it is looked for.")
    ] = None
    no_subject: Annotated[bool | None, Option("--no-subject", help="Count every row as a subject of its own.")] = None

    def build(self) -> CodecConfig:
        from qtd_ray.codec.config import CodecConfig

        if self.no_subject and self.subject:
            raise ValueError("pass --subject or --no-subject, not both")
        subject, columns = False if self.no_subject else self.subject, _pairs(self.columns, "--column zip=category")
        return self._build(CodecConfig, columns=columns, subject=subject, no_subject=None)


@dataclass(frozen=True, kw_only=True)
class ModelFlags(Flags):
    """Which model to build."""

    section = "model"
    method: Annotated[str | None, Option(metavar="qtd|gaussian", help="gaussian is the continuous baseline.")] = None

    def build(self) -> ModelConfig:
        from qtd_ray.models.config import ModelConfig

        return self._build(ModelConfig)


@dataclass(frozen=True, kw_only=True)
class TrainFlags(Flags):
    """How long to train."""

    section = "training"
    seed: Seed = None
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Train for at most this long. By default it stops by itself.")
    ] = None
    max_steps: Annotated[int | None, Option(metavar="N", help="Train for at most this many steps.")] = None

    def build(self) -> TrainConfig:
        from qtd_ray.training import TrainConfig

        return self._build(TrainConfig)


@dataclass(frozen=True, kw_only=True)
class SampleFlags(Flags):
    """How to draw rows."""

    section = "sampling"
    sampler: Annotated[
        str | None, Option(metavar="NAME", help="exact (the default), fast, paper, euler, tau-leaping...")
    ] = None
    steps: Annotated[int | None, Option(metavar="N", help="Network calls per row, for a sampler with steps.")] = None

    def build(self) -> SampleConfig:
        from qtd_ray.models.base import SampleConfig

        return self._build(SampleConfig)


@dataclass(frozen=True, kw_only=True)
class GivenFlags(Flags):
    """Which rows to draw."""

    section = "given"
    given: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A condition: grade=A, state=CA,OR, age=50..60, age=50.. or income=null."),
    ] = None
    given_file: Annotated[
        str | None, Option(metavar="TABLE", help="Partial rows: each is completed, and gives one row.")
    ] = None
    first_row: Annotated[
        int | None, Option(min=0, metavar="N", help="How many rows came before these. Keys go on from there.")
    ] = None

    def build(self, codec: TableCodec, read: ReadFlags | None = None) -> Mapping[str, Any] | pa.Table | None:
        from qtd_ray.cli.conditions import parse_conditions
        from qtd_ray.io import read_table

        categories = {column.name: column.categories or () for column in codec.describe()} if self.given else {}
        conditions = {**self.configured, **parse_conditions(self.given or [], codec.plain_schema, categories)}
        if self.given_file is None:
            return conditions or None
        if conditions:
            raise ValueError("give conditions or a --given-file, not both: a condition can be a column of that file")
        return read_table((read or ReadFlags()).open(self.given_file, like=codec.schema))

    def request(
        self, codec: TableCodec, rows: int | None, seed: int | None, sampling: SampleFlags, read: ReadFlags
    ) -> Request:
        """Everything that a command line says about the rows to draw."""
        from qtd_ray.requests import Request

        given = self.build(codec, read)
        if rows is None:
            rows = len(given) if given is not None and self.given_file else codec.rows
        return Request(rows, given, seed, sampling.build(), self.first_row or 0)


def _pairs(texts: list[str] | None, example: str) -> dict[str, str]:
    """Split at the last "=", since a column's name may hold one and a kind or a type does not."""
    for text in texts or ():
        if "=" not in text:
            raise ValueError(f"{text!r} needs a column's name and '=', as in {example}")
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in texts or ())}
