"""The upgrade of a codec's record from version 1, which stored each object as its class name, under "is", and its
attributes. The names below are those in the files, and follow no renaming of the code."""

from __future__ import annotations

from typing import Any

from qtd_ray.formats.versions import Record


def upgrade(record: Record) -> Record:
    """A record of version 1 as version 2."""
    codec = record["codec"]
    plan = codec["plan"]
    return {
        "version": 2,
        "schema": codec["schema"]["ipc"],
        **_pick(codec, "rows", "gray", "notices"),
        "columns": [_column(each) for each in plan["columns"]],
        "rules": [*map(_combination, plan["combinations"]), *map(_order, plan["orders"]), *map(_tie, plan["ties"])],
    }


def _pick(old: Record, *keys: str) -> Record:
    """The values of these keys, with arrays as bare lists."""
    return {key: _bare(old[key]) for key in keys}


def _bare(value: Any) -> Any:
    return _bare(value["values"]) if isinstance(value, dict) else value


def _column(old: Record) -> Record:
    match old["is"]:
        case "Number":
            kind, own = "number", _number(old)
        case "Category":
            kind, own = "category", _pick(old, "levels", "counts")
        case "Moment":
            parts = {"day": _number(old["day"]), **_pick(old, "weekdays"), "time": _number(old["time"])}
            kind, own = "timestamp", parts | {"min": old["low"], "max": old["high"]}
        case "Identifier":
            kind, own = old["kind"], _pick(old, "start")
        case "Vector":
            kind, own = "vector", {"rows": old["rows"], "elements": [_number(each) for each in old["members"]]}
        case "Empty":
            kind, own = "constant", {}
        case unknown:
            raise KeyError(unknown)
    return {"kind": kind} | _pick(old, "name", "nulls", "withheld") | own


def _number(old: Record) -> Record:
    mixture = _pick(old["law"], "cell", "mass") | _pick(old["law"]["runs"], "first", "stride", "count", "scale")
    return _pick(old, "nulls", "withheld", "edges", "counts") | {"mixture": mixture}


def _combination(old: Record) -> Record:
    members = {"columns": old["names"], "cells": _bare(old["table"])}
    return {"kind": "combination"} | members | _pick(old, "counts", "withheld")


def _order(old: Record) -> Record:
    pairs = zip(old["rules"], old["gaps"], strict=True)
    comparisons = [_pick(rule, "low", "high", "strict") | {"gap": gap and _number(gap)} for rule, gap in pairs]
    return {"kind": "order", "comparisons": comparisons} | _pick(old, "steps", "coarseness")


def _tie(old: Record) -> Record:
    return {"kind": "tie"} | _pick(old, "target", "sources", "counts")
