"""Descriptions of columns and rules as rows of text, and as the HTML tables that notebooks show."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qtd_ray.codec.columns.base import ColumnDescription
    from qtd_ray.codec.rules.base import RuleDescription


COLUMN_HEADINGS = ("column", "type", "kind", "cells", "bits", "values", "kept", "rows withheld")
RULE_HEADINGS = ("rule", "origin", "exceptions")
_MOST_ROWS, _MOST_CHARACTERS = 200, 44


class Listing[T](list[T]):
    """A list that a notebook shows as a table, with one of ``rows`` for each item."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, items: Iterable[T], headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Listing[T]:
        listing = cls(items)
        listing.headings, listing.rows = headings, list(rows)
        return listing

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return (
                "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
            )

        body = "".join(line("td", row) for row in self.rows[:_MOST_ROWS])
        more = f"<p>... and {len(self.rows) - _MOST_ROWS:,} more</p>" * (len(self.rows) > _MOST_ROWS)
        # These classes stop a notebook from typesetting what stands between two dollar signs.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", self.headings)}</thead>'
            f"<tbody>{body}</tbody></table>{more}"
        )


def column_row(column: ColumnDescription, role: str | None) -> tuple[str, ...]:
    """The cells under `COLUMN_HEADINGS`. A ``role``, such as subject, is shown in place of the kind."""
    if column.categories:
        values = ", ".join(map(str, column.categories[:20]))
    else:
        values = "" if column.min is None else f"{column.min} .. {column.max}"
    values = values if len(values) <= _MOST_CHARACTERS else f"{values[: _MOST_CHARACTERS - 3]}..."
    values = ", ".join(filter(None, [values, "null" * column.nullable]))
    sizes = column.cells, column.bits
    return tuple(
        map(str, (column.name, column.type, role or column.kind, *sizes, values, column.kept, column.withheld or ""))
    )


def rule_row(rule: RuleDescription) -> tuple[str, ...]:
    """The cells under `RULE_HEADINGS`."""
    return rule.text, "declared" if rule.declared else "found", percent(rule.exceptions) if rule.exceptions else ""


def percent(share: float) -> str:
    """To two digits, and with no exponent however small."""
    return f"{Decimal(f'{100 * share:.2g}'):f}%"
