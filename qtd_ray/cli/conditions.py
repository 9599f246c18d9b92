"""The syntax of `--given`. Values stay text here: the codec reads and checks them."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa

from qtd_ray.io.parsing import is_text, parse_text


def parse_conditions(
    texts: Iterable[str], schema: pa.Schema, categories: Mapping[str, Collection[Any]]
) -> dict[str, Any]:
    """Conditions by column, as `Synthesizer.sample` takes them.

    What the model knows wins over the syntax, so names and categories may hold "=", "," and "..".

    >>> schema = pa.schema({"age": pa.int64(), "state": pa.string(), "income": pa.string()})
    >>> parse_conditions(["age=50..", "state=CA,OR,null", "income=<=50,000"], schema, {"income": ["<=50,000"]})
    {'age': {'min': '50'}, 'state': ['CA', 'OR', None], 'income': '<=50,000'}
    """
    conditions: dict[str, Any] = {}
    for text in texts:
        known = [name for name in schema.names if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        if "=" not in text or (not known and name.endswith(("<", ">", "!"))):
            raise ValueError(f"cannot read --given {text!r}: write grade=A, state=CA,OR, age=50..60 or age=50..")
        value, name = text[len(name) + 1 :], name if known else name.strip()
        if name in conditions:
            raise ValueError(f"--given names {name!r} twice: write a set as A,B and a range as 50..60")
        kind = schema.field(name).type if name in schema.names else pa.string()
        conditions[name] = value if value in categories.get(name, ()) else _condition(name, value.strip(), kind)
    return conditions


def _condition(name: str, value: str, kind: pa.DataType) -> Any:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if value in ("", "null"):
        return None
    if pa.types.is_nested(kind):
        return parse_text([value], kind)[0].as_py()
    if ".." in value and not is_text(kind):
        low, _, high = (end.strip() for end in value.partition(".."))
        return {side: end for side, end in (("min", low), ("max", high)) if end}
    if not is_text(kind) and re.search(r"\d,0\d\d\b|[$€£¥₹] ?\d{1,3},\d{3}\b", value):
        raise ValueError(f"--given {name}={value}: a comma separates the values of a set, so write 1000 for 1,000")
    items = [None if item == "null" else item for item in next(csv.reader([value], skipinitialspace=True))]
    return items if len(items) > 1 else items[0]
