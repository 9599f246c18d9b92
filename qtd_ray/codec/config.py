"""What a user can decide about the encoding of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from qtd_ray.codec.columns.kinds import kind_named
from qtd_ray.codec.rules.kinds import parse_rule


@dataclass(frozen=True)
class CodecConfig:
    """How a table becomes cells.

    Attributes:
        columns: The kind of any column that is guessed wrongly, by name, such as ``{"zip": "category"}``.
        rules: What must hold in every row: ``"start <= end"``, ``"total = price * quantity"``,
            ``"if status = retired then salary is null"``, or ``"seen(city, state)"`` for only those combinations
            that the data has. Put a name with such signs in it between backticks.
        min_count: Text of fewer subjects than this is withheld, as are numbers with fewer at or beyond them.
        bits: Bits per numeric field. By default they follow from the size of the table.
        grid: ``"quantile"`` cells follow the data. ``"uniform"`` cells are the paper's: equally wide, and flat inside.
        half_width: The paper's L: the uniform grid covers [−L, L]. By default it covers the column's range.
        gray: Whether neighbouring cells differ in one bit. If not, codes are the paper's plain binary.
        ties: Whether to look for columns that often repeat another column's value exactly.
        discover: Whether to look for rules that the table obeys.
        ignore: The rules not to adopt if they are found, as `inspect` lists them; or columns to find none about.
        subject: The column that says whose each row is, where a person has several. With True it is looked for, and
            with False every row counts as a subject of its own.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    rules: Sequence[str] = ()
    min_count: int = 5
    bits: int | None = None
    grid: str = "quantile"
    half_width: float | None = None
    gray: bool = True
    ties: bool = True
    discover: bool = True
    ignore: Sequence[str] = ()
    subject: str | bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise ValueError(f"columns must give each name its kind, like {{'zip': 'category'}}, not {self.columns!r}")
        object.__setattr__(self, "columns", {str(name): kind for name, kind in self.columns.items()})
        for name, texts in ("rules", self.rules), ("ignore", self.ignore):
            object.__setattr__(self, name, (texts,) if isinstance(texts, str) else tuple(texts))
            if not all(isinstance(each, str) for each in getattr(self, name)):
                raise ValueError(f"{name} must be a list of texts, not {texts!r}")
        for name, kind in self.columns.items():
            kind_named(kind, name)
        if not isinstance(self.subject, str | bool):
            raise ValueError(f"subject must be a column's name, True or False, not {self.subject!r}")
        if self.columns.get(self.named_subject or "", "key") not in ("key", "text"):
            raise ValueError(f"column {self.subject!r} is the subject, so its kind must be key")
        if not isinstance(self.min_count, int) or self.min_count < 1:
            raise ValueError(f"min_count must be a whole number of at least 1, not {self.min_count!r}")
        if self.bits is not None and not (isinstance(self.bits, int) and 1 <= self.bits <= 14):
            raise ValueError(f"bits must be a whole number from 1 to 14, not {self.bits!r}")
        if self.grid not in ("quantile", "uniform"):
            raise ValueError(f"grid must be 'quantile' or 'uniform', not {self.grid!r}")
        if self.half_width is not None and not (self.grid == "uniform" and 0 < self.half_width < inf):
            raise ValueError("half_width must be a positive number, and needs grid='uniform'")
        for rule in self.rules:
            parse_rule(rule)

    @property
    def named_subject(self) -> str | None:
        """The subject's column, if it is known."""
        return self.subject if isinstance(self.subject, str) else None

    @property
    def kinds(self) -> Mapping[str, str]:
        """The kinds that are not guessed: ``columns``, and key for the subject."""
        return {self.named_subject: "key", **self.columns} if self.named_subject else self.columns

    @property
    def searches(self) -> bool:
        """Whether rules are looked for. The paper's uniform grid is left as the paper has it."""
        return self.discover and self.grid == "quantile"


DEFAULTS = CodecConfig()
