"""What a request may say. No field names a file or a model, and unknown fields are refused."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from qtd_ray.io import parse_table, read_table
from qtd_ray.models.base import MAIN_SAMPLERS, SAMPLERS, SampleConfig
from qtd_ray.requests import MOST_ROWS

Format = Literal["json", "jsonl", "csv", "arrow"]
Rows = SkipValidation[list[dict[str, Any]]]
"""A table as JSON objects, until `Body.parse` has made it an Arrow table."""


class Body(BaseModel):
    """What every request may say."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    takes_table: ClassVar[bool] = True

    seed: Annotated[int, Field(ge=0, lt=2**64)] | None = Field(None, description="The same seed, the same reply.")
    format: Format | None = Field(None, description="By default as the Accept header says, or else JSON.")

    @classmethod
    def table_field(cls) -> str:
        """The field that a table of the client's goes into."""
        return "rows"

    @classmethod
    def parse(
        cls, content: bytes, is_csv: bool, query: Mapping[str, str], schema: pa.Schema, extra_columns: int
    ) -> Self:
        """Read the fields from the query and from JSON; or, if ``content`` is CSV, read that as the table."""
        name, width = cls.table_field(), _Width(len(schema), extra_columns)
        fields = {**query, **({} if is_csv else _json_object(content))}
        known = cls.model_fields
        if (unknown := next((each for each in fields if each not in known), None)) is not None:
            raise ValueError(f"there is no field {unknown[:100]!r}; the fields are {', '.join(known)}")
        if is_csv:
            fields[name] = parse_table(content, "csv", like=schema, on_names=width.count)
        elif name in fields:
            fields[name] = cls._read(fields[name], schema, width)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error

    @classmethod
    def _read(cls, value: Any, schema: pa.Schema, width: _Width) -> Any:
        if not (isinstance(value, list) and value and all(isinstance(row, dict) for row in value)):
            raise ValueError(f"{cls.table_field()}: give a list of one or more objects, each a row")
        width.measure(value)
        return _table(value, schema)


class DrawBody(Body):
    """A request that runs a sampler."""

    sampler: str = Field("exact", json_schema_extra={"enum": list(SAMPLERS)})
    steps: int | None = Field(None, ge=1, description="Network calls per row, for a sampler that takes steps.")

    @property
    def config(self) -> SampleConfig:
        """The sampler's settings."""
        return SampleConfig(self.sampler, self.steps)


class SampleBody(DrawBody):
    """Draw new rows."""

    rows: int | None = Field(None, ge=1, description="By default 100, or one for each partial row.", examples=[5])
    given: SkipValidation[dict[str, Any] | list[dict[str, Any]] | None] = Field(
        None, description='By column: a value, a list of values, {"min", "max"} or null. Or a list of partial rows.'
    )
    first_row: int = Field(0, ge=0, lt=MOST_ROWS, description="How many rows came before these. Keys go on from there.")

    @classmethod
    def table_field(cls) -> str:
        return "given"

    @classmethod
    def _read(cls, value: Any, schema: pa.Schema, width: _Width) -> Any:
        if not isinstance(value, dict | list | None):
            raise ValueError("given: give an object of conditions by column, or a list of partial rows")
        return super()._read(value, schema, width) if isinstance(value, list) else value


class ImputeBody(DrawBody):
    """Fill the gaps of a table."""

    rows: Rows = Field(description="The table. A null or absent value is a gap.")
    columns: list[str] | str | None = Field(None, description="Where to fill. By default wherever the model can.")
    draws: int = Field(1, ge=1, description="Completed tables to return, numbered by a column `draw` if several.")
    best_of: int = Field(1, ge=1, description="Fill each gap with the commonest or the median of this many draws.")


class LikelihoodBody(Body):
    """Score rows."""

    rows: Rows = Field(description="The table, with all of the model's columns.")
    draws: int = Field(8, ge=2, description="Estimates to average.")
    sampler: str = Field("exact", description="Whose law to score.", json_schema_extra={"enum": list(MAIN_SAMPLERS)})


class PrevalenceBody(Body):
    """Estimate how often some conditions occur together."""

    takes_table = False

    given: dict[str, Any] = Field(max_length=32, description="Conditions by column, as for /sample. Each takes a draw.")
    format: Literal["json"] | None = None

    @classmethod
    def table_field(cls) -> str:
        return "given"

    @classmethod
    def _read(cls, value: Any, schema: pa.Schema, width: _Width) -> Any:
        return value


@dataclass
class _Width:
    """Counts a table's columns before it is built. A column costs far more than the few bytes that name it."""

    learnt: int
    extra: int
    columns: int = 0
    spare_cells: int = 2**20

    def count(self, names: Collection[str]) -> None:
        """Add some columns."""
        self.columns += len(names)
        if self.columns > self.learnt + self.extra:
            raise ValueError(f"a table may have {self.extra:,} columns more than the model's {self.learnt:,} at most")

    def measure(self, rows: list[Any]) -> None:
        """Add the columns of JSON objects, and those of the objects inside them. Each gets a cell in every row."""
        pending = [rows]
        while pending:
            values = pending.pop()
            if lists := [each for each in values if isinstance(each, list)]:
                pending.append(list(chain.from_iterable(lists)))
            objects = [each for each in values if isinstance(each, dict)]
            self.count(names := set(chain.from_iterable(objects)))
            self.spare_cells += 16 * sum(map(len, objects)) - len(names) * len(values)
            if self.spare_cells < 0:
                raise ValueError("the rows have too few columns in common to make a table")
            pending += ([each.get(name) for each in objects] for name in names)


class _Number(float):
    """A JSON number that remembers its spelling, for a decimal column holds more digits than a float does."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(content or b"{}", parse_float=_Number)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not JSON ({error}); send a CSV table as Content-Type: text/csv") from error
    if not isinstance(fields, dict):
        raise ValueError('the body must be a JSON object, such as {"rows": ...}')
    return fields


def _table(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """The model's columns go through text, to be read as a file's would be. Others keep their JSON types."""
    names = dict.fromkeys(name for row in rows for name in row)
    if not names:
        return schema.empty_table().select([0]).take(pa.nulls(len(rows), pa.int8()))
    columns, learnt = {}, set(schema.names)
    for name in names:
        values = [row.get(name) for row in rows]
        try:
            if name in learnt:
                columns[name] = pa.array([value if value is None else str(value) for value in values], pa.string())
            else:
                columns[name] = pa.array(values)
        except (pa.ArrowException, OverflowError) as error:
            raise ValueError(f"column {name!r} is not all of one type that fits a table: send it as text") from error
    return read_table(pa.table(columns), like=schema)
