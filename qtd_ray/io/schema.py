"""Schema inference: one pass over the files of a table, which merges declared types and profiles columns of text."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

import pyarrow as pa

from qtd_ray.io.cells import CellReader
from qtd_ray.io.delimited import DelimitedReader
from qtd_ray.io.header import check_names
from qtd_ray.io.inference import TypeInference, widened
from qtd_ray.io.options import ReadOptions, arrow_type
from qtd_ray.io.parsing import Parser, is_text
from qtd_ray.io.profile import ColumnProfile
from qtd_ray.io.reader import Reader


class SchemaInference:
    """Call `scan` on each file, then `result`. The arguments are those of `open_source`."""

    def __init__(self, options: ReadOptions, like: pa.Schema | None, guess: bool) -> None:
        self._options, self._guess = options, guess
        self._forced = {name: arrow_type(kind) for name, kind in options.types.items()}
        self._like = {column.name: column.type for column in like or () if column.type != pa.null()}
        self._types: dict[str, tuple[pa.DataType, str]] = {}  # Each with the file that it comes from.
        self._profiles: dict[str, ColumnProfile] = {}
        self._semicolons = False

    def scan(self, reader: Reader) -> Iterator[pa.Table]:
        """Take in one file, yielding each batch that has to be read for that."""
        declared, cells = reader.schema(), isinstance(reader, CellReader)
        own = [] if declared is None else declared.names
        partition = {name: value for name, value in reader.partition.items() if name not in own}
        schema = pa.schema([*(declared or ()), *((name, pa.string()) for name in partition)])
        if declared is not None:
            self._check_columns(schema.names)
        self._merge(schema, reader.label)
        self._semicolons |= isinstance(reader, DelimitedReader) and reader.delimiter == ";"
        for name, value in partition.items():
            self._profile(name, quoted=False).add(pa.chunked_array([[value]], pa.string()), reader.label)
        for column in () if cells else schema:
            # A format's own strings are parsed only if another type is asked for.
            like = self._like.get(column.name, column.type)
            if is_text(column.type) and (column.name in self._forced or not is_text(_value_type(like))):
                self._profile(column.name, quoted=True)
        for table in reader.scan():
            if declared is None:
                check_names([*table.column_names, *partition])
                self._merge(table.schema, reader.label)
            for name, column in zip(table.column_names, table.columns, strict=True):
                if cells or is_text(column.type):
                    self._profile(name, quoted=not cells).add(column, reader.label)
            yield table

    def result(self) -> tuple[pa.Schema, dict[str, Parser], list[str]]:
        """The schema, the parser of each column of text, and the notices."""
        check_names(list(self._types))
        for name in self._forced.keys() - self._types.keys() - self._like.keys():
            nearest = difflib.get_close_matches(name, self._types, n=1, cutoff=0)[0]
            raise ValueError(f"a type is given for {name!r}, but there is no such column; the nearest is {nearest!r}")
        inference = TypeInference(self._profiles.values(), self._options, self._semicolons)
        parsers = {}
        for name, profile in self._profiles.items():
            like = self._like.get(name, None if self._guess else pa.string())
            parsers[name] = inference.parser(profile, self._forced.get(name, like and widened(like, profile)))
        types = {name: self._forced.get(name, kind) for name, (kind, _) in self._types.items()}
        return pa.schema(types | {name: parser.type for name, parser in parsers.items()}), parsers, inference.notices

    def _profile(self, name: str, quoted: bool) -> ColumnProfile:
        return self._profiles.setdefault(name, ColumnProfile(name, quoted))

    def _check_columns(self, names: list[str]) -> None:
        check_names(names)
        if self._types and (odd := set(names) ^ self._types.keys()):
            name = min(odd)
            _, other = self._types.get(name) or next(iter(self._types.values()))
            raise ValueError(
                f"{'has' if name in names else 'lacks'} the column {name!r}, unlike {other}: "
                "all files must have the same columns"
            )

    def _merge(self, schema: pa.Schema, label: str) -> None:
        """Promote each column's type to one that also holds its type in `schema`."""
        for column in schema:
            kind = pa.large_string() if column.type == pa.string_view() else column.type
            known, where = self._types.setdefault(column.name, (kind, label))
            if known == kind or column.name in self._forced:
                continue
            try:
                both = [pa.schema({"": known}), pa.schema({"": kind})]
                self._types[column.name] = pa.unify_schemas(both, promote_options="permissive")[0].type, label
            except pa.ArrowException:
                raise ValueError(
                    f"column {column.name!r} is {kind} here but {known} in {where}: "
                    f"choose one type, as in --type '{column.name}=text'"
                ) from None


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
