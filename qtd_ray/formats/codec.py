"""The stored record of a codec: plain JSON, with the values that were kept and none that was withheld.

The schema is Arrow's own serialisation, in base64, and every other type follows from it. Each column and each rule is
a ``kind`` tag, and the keys that its kind's `to_record` writes. No Python name is stored.
"""

from __future__ import annotations

from base64 import b64decode, b64encode
from dataclasses import replace

import pyarrow as pa

from qtd_ray.codec.arrays import plain_type
from qtd_ray.codec.calendars.formats import DigitFormat
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.kinds import stored_kind
from qtd_ray.codec.rules.kinds import stored_rule
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats import codec_v1
from qtd_ray.formats.versions import Format, Record


def _upgrade_v2(old: Record) -> Record:
    """Version 3 only adds: kinds of rules, orders that were found, a subject, and the forms and sizes of keys."""
    return old | {"version": 3}


def _upgrade_v3(old: Record) -> Record:
    """Version 4 only adds: the cycle of a timestamp's grid, and the format of a column's digits."""
    return old | {"version": 4}


FORMAT = Format("codec", {1: codec_v1.upgrade, 2: _upgrade_v2, 3: _upgrade_v3})


def to_record(codec: TableCodec) -> Record:
    """Lists, dicts and scalars."""
    return {
        "version": FORMAT.version,
        "schema": b64encode(codec.schema.serialize()).decode(),
        "rows": codec.rows,
        "gray": codec.gray,
        "notices": list(codec.notices),
        "columns": [{"kind": column.kind, "name": column.name} | column.to_record() for column in codec.columns],
        "rules": [{"kind": rule.kind} | rule.to_record() for rule in codec.rules],
    } | ({"subject": codec.subject} if codec.subject else {})


def from_record(record: Record, where: object) -> TableCodec:
    """The inverse of `to_record`, for a record of any version. ``where`` names the file in a refusal."""
    version = FORMAT.check(record.get("version") if isinstance(record, dict) else None, where)
    try:
        return _read(FORMAT.upgraded(record, version, where))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, OSError, pa.ArrowException) as error:
        raise ValueError(f"the encoding of the columns in {where} is damaged ({error!r})") from None


def _column(field: pa.Field, record: Record) -> Column:
    kind = stored_kind(record["kind"])
    if "digits" not in record:
        return kind.from_record(field.name, plain_type(field.type), record)
    digits = DigitFormat(record["digits"], field.type)
    return replace(kind.from_record(field.name, digits.type, record), digits=digits)


def _read(record: Record) -> TableCodec:
    schema = pa.ipc.read_schema(pa.py_buffer(b64decode(record["schema"])))
    if [each["name"] for each in record["columns"]] != schema.names:
        raise ValueError("the columns are not those of the schema")
    columns = {field.name: _column(field, each) for field, each in zip(schema, record["columns"], strict=True)}
    rules = tuple(stored_rule(each["kind"]).from_record(each, columns) for each in record["rules"])
    rows, notices = int(record["rows"]), tuple(record["notices"])
    codec = TableCodec(
        schema, rows, notices, tuple(columns.values()), rules, bool(record["gray"]), record.get("subject")
    )
    if not codec.layout.fields:  # Building the layout also finds a rule that names no column.
        raise ValueError("there are no fields")
    return codec
