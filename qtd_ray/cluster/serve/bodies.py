"""What a request may say. No field names a file or a model, and unknown fields are refused."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from qtd_ray.io import parse_table, read_table
from qtd_ray.models.base import SAMPLERS, SampleConfig

Format = Literal["json", "jsonl", "csv", "arrow"]
Rows = SkipValidation[list[dict[str, Any]]]
"""A table as JSON objects, until `Body.parse` has made it an Arrow table."""


class Body(BaseModel):
    """What every request may say."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: Annotated[int, Field(ge=0, lt=2**64)] | None = Field(None, description="The same seed, the same reply.")
    format: Format | None = Field(None, description="By default as the Accept header says, or else JSON.")

    @classmethod
    def table_field(cls) -> str:
        """The field that a table of the client's goes into."""
        return "rows"

    @classmethod
    def parse(cls, content: bytes, is_csv: bool, query: Mapping[str, str], schema: pa.Schema) -> Self:
        """Read the fields from the query and from JSON; or, if ``content`` is CSV, read that as the table."""
        name = cls.table_field()
        fields = {name: parse_table(content, "csv", like=schema)} if is_csv else _json_object(content)
        fields = {**query, **fields}
        if not is_csv and name in fields:
            fields[name] = cls._read(fields[name], schema)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            known = f"; the fields are {', '.join(cls.model_fields)}" if problem["type"] == "extra_forbidden" else ""
            raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}{known}") from error

    @classmethod
    def _read(cls, value: Any, schema: pa.Schema) -> Any:
        if not (isinstance(value, list) and value and all(isinstance(row, dict) for row in value)):
            raise ValueError(f"{cls.table_field()}: give a list of one or more objects, each a row")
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

    @classmethod
    def table_field(cls) -> str:
        return "given"

    @classmethod
    def _read(cls, value: Any, schema: pa.Schema) -> Any:
        if not isinstance(value, dict | list | None):
            raise ValueError("given: give an object of conditions by column, or a list of partial rows")
        return super()._read(value, schema) if isinstance(value, list) else value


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
    if len(names) * len(rows) > 16 * sum(map(len, rows)) + 2**20:
        raise ValueError("the rows have too few columns in common to make a table")
    if not names:
        return schema.empty_table().select([0]).take(pa.nulls(len(rows), pa.int8()))
    columns = {}
    for name in names:
        values = [row.get(name) for row in rows]
        try:
            if name in schema.names:
                columns[name] = pa.array([value if value is None else str(value) for value in values], pa.string())
            else:
                columns[name] = pa.array(values)
        except (pa.ArrowException, OverflowError) as error:
            raise ValueError(f"column {name!r} is not all of one type that fits a table: send it as text") from error
    return read_table(pa.table(columns), like=schema)
