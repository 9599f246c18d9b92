"""Schema inference: one pass over the files of a table, which merges declared types and profiles columns of text."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import pyarrow as pa

from qtd_ray.io.cells import CellReader
from qtd_ray.io.delimited import DelimitedReader
from qtd_ray.io.header import check_names
from qtd_ray.io.inference import TypeInference, widened
from qtd_ray.io.options import ReadOptions, arrow_type
from qtd_ray.io.parsing import Parser, holds_text, is_text
from qtd_ray.io.profile import ColumnProfile
from qtd_ray.io.reader import Reader

_BARE_FORMS = {pa.int64(): "integer", pa.float64(): "point", pa.bool_(): "true or false"}


class SchemaInference:
    """Call `scan` on each file, then `result`. The arguments are those of `open_source`."""

    def __init__(self, options: ReadOptions, like: pa.Schema | None, guess: bool) -> None:
        self._options, self._guess = options, guess
        self._forced = {name: arrow_type(kind) for name, kind in options.types.items()}
        self._like = {column.name: column.type for column in like or () if column.type != pa.null()}
        self._types: dict[str, tuple[pa.DataType, str]] = {}  # Each with the file that it comes from.
        self._profiles: dict[str, ColumnProfile] = {}
        self._bare: dict[str, Counter[str]] = defaultdict(Counter)  # By form, JSON's values that are not strings.
        self._seen: set[str] = set()  # With the columns that are left out.
        self._unnamed: set[str] = set()
        self._row_numbers: set[str] = set()
        self._semicolons = False

    def scan(self, reader: Reader) -> Iterator[pa.Table]:
        """Take in one file, yielding each batch that has to be read for that."""
        reader.expected = self._like | self._forced
        declared, cells = reader.schema(), isinstance(reader, CellReader)
        self._unnamed |= reader.unnamed
        self._seen |= reader.left_out
        self._row_numbers.add(reader.row_numbers)
        own = [] if declared is None else declared.names
        partition = {name: value for name, value in reader.partition.items() if name not in own}
        schema = pa.schema([*(declared or ()), *((name, pa.string()) for name in partition)])
        if declared is not None:
            self._check_columns(schema.names)
        schema = pa.schema([schema.field(name) for name in self._selected(schema.names)])
        self._merge(schema, reader.label)
        self._semicolons |= isinstance(reader, DelimitedReader) and reader.delimiter == ";"
        for name in self._selected(partition):
            self._profile(name, quoted=False).add(pa.chunked_array([[partition[name]]], pa.string()), reader.label)
        for column in () if cells else schema:
            # A format's own strings are parsed only if another type is asked for.
            like = self._like.get(column.name, column.type)
            if is_text(column.type) and (column.name in self._forced or not holds_text(like)):
                self._profile(column.name, quoted=True)
        for table in reader.scan():
            if declared is None:
                check_names([*table.column_names, *partition])
            selected = table.select(self._selected(table.column_names))
            if declared is None:
                self._merge(selected.schema, reader.label, mixed=True)
                self._count_bare(selected, reader)
            for name, column in zip(selected.column_names, selected.columns, strict=True):
                if cells or is_text(column.type):
                    self._profile(name, quoted=not cells).add(column, reader.label)
            yield table

    def result(self) -> tuple[pa.Schema, dict[str, Parser], list[str]]:
        """The schema, the parser of each column of text, and the notices."""
        if self._seen and not self._like:
            self._options.check_selection(self._seen)
        notices = self._drop_non_data()
        check_names(list(self._types))
        for name in self._forced.keys() - self._seen - self._like.keys():
            nearest = difflib.get_close_matches(name, self._types, n=1, cutoff=0)[0]
            raise ValueError(f"a type is given for {name!r}, but there is no such column; the nearest is {nearest!r}")
        for name in self._bare.keys() & self._profiles.keys():
            self._profiles[name].add_unquoted(self._bare[name])
        inference = TypeInference(self._profiles.values(), self._options, self._semicolons)
        parsers = {}
        for name, profile in self._profiles.items():
            like = self._like.get(name, None if self._guess else pa.string())
            parsers[name] = inference.parser(profile, self._forced.get(name, like and widened(like, profile)))
        types = {name: self._forced.get(name, kind) for name, (kind, _) in self._types.items()}
        types |= {name: parser.type for name, parser in parsers.items()}
        return pa.schema(types), parsers, notices + inference.notices

    @property
    def left_out(self) -> tuple[str, ...]:
        """The names of the columns that were not selected, but for a saved index and those that have none."""
        return tuple(sorted(self._seen.difference(self._types, self._row_numbers, self._unnamed)))

    def _drop_non_data(self) -> list[str]:
        """Drop the columns with neither a name nor a value, and a saved index.

        A table that is read for a model keeps its index, so that the answer can be lined up with it.
        """
        unasked = self._types.keys() - {*self._like, *self._forced, *self._options.keep}
        index = set() if self._like else self._row_numbers & unasked
        for name in index | {name for name in self._unnamed & unasked if not self._profile(name, quoted=False).counts}:
            del self._types[name]
            self._profiles.pop(name, None)
        return (
            ["the unnamed first column numbers the rows, and is left out; give it a name to keep it"] if index else []
        )

    def _selected(self, names: Collection[str]) -> list[str]:
        self._seen.update(names)
        return list(filter(self._options.selects, names))

    def _count_bare(self, table: pa.Table, reader: Reader) -> None:
        """Count a JSON batch's numbers and booleans. If their column has strings too, it is typed as a CSV file's."""
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type in _BARE_FORMS:
                self._bare[name][_BARE_FORMS[column.type]] += len(column) - column.null_count
            elif name in reader.unquoted:
                self._bare.setdefault(name, Counter())

    def _profile(self, name: str, quoted: bool) -> ColumnProfile:
        return self._profiles.setdefault(name, ColumnProfile(name, quoted))

    def _check_columns(self, names: list[str]) -> None:
        check_names(names)
        if self._types and (
            odd := (set(self._selected(names)) ^ self._types.keys()) - self._unnamed - self._row_numbers
        ):
            name = min(odd)
            _, other = self._types.get(name) or next(iter(self._types.values()))
            raise ValueError(
                f"{'has' if name in names else 'lacks'} the column {name!r}, unlike {other}: "
                "all files must have the same columns"
            )

    def _merge(self, schema: pa.Schema, label: str, mixed: bool = False) -> None:
        """Promote each column's type to one that also holds its type in `schema`. If `mixed`, text holds numbers."""
        for column in schema:
            kind = pa.large_string() if column.type == pa.string_view() else column.type
            known, where = self._types.setdefault(column.name, (kind, label))
            if known == kind or column.name in self._forced:
                continue
            if mixed and {known, kind} - _BARE_FORMS.keys() == {pa.string()}:
                continue  # The column's profile gives its type.
            try:
                both = [pa.schema({"": known}), pa.schema({"": kind})]
                self._types[column.name] = pa.unify_schemas(both, promote_options="permissive")[0].type, label
            except pa.ArrowException:
                raise ValueError(
                    f"column {column.name!r} is {kind} here but {known} in {where}: "
                    f"choose one type, as in --type '{column.name}=text'"
                ) from None
