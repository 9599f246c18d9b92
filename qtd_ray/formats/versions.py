"""The version of a stored record, and the steps that bring an earlier one up to date."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Record = dict[str, Any]
"""What a file holds, as plain data: dicts, lists, scalars and arrays, under names that the format fixes."""


@dataclass(frozen=True)
class Format:
    """One kind of stored record.

    >>> shelf = Format("shelf", {1: lambda old: {"books": [old["book"]]}})
    >>> shelf.version, shelf.upgraded({"book": "Emma"}, 1, "shelf.json")
    (2, {'books': ['Emma']})

    Attributes:
        name: What users call it.
        upgrades: For each earlier version, the function that makes a record of the next version from one of it.
    """

    name: str
    upgrades: Mapping[int, Callable[[Record], Record]] = field(default_factory=dict)

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.upgrades) + 1

    def check(self, version: object, where: object, written_by: object = None) -> int:
        """``version``, if this release can read it. ``where`` names the file in a refusal."""
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"{where} is damaged: it gives {version!r} as the version of its format")
        if version > self.version:
            release = f" ({written_by})" if written_by else ""
            raise ValueError(
                f"{where} was written by a newer qtd-ray{release}, in version {version} of the {self.name} format; "
                f"this release reads up to {self.version}, so upgrade to open it"
            )
        return version

    def upgraded(self, record: Record, version: object, where: object) -> Record:
        """A ``record`` that was stored at ``version``, as this release would have stored it."""
        for step in range(self.check(version, where), self.version):
            record = self.upgrades[step](record)
        return record
