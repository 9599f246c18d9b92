"""The contract of a kind of rule: a `RuleSpec` before fitting, and a `Rule` after it.

A rule may add fields of its own, and may replace those of its columns. Below, ``own`` is the (k, B) cells of its own k
fields, and a ``batch`` has the same B rows of at least the columns that it names.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from qtd_ray.bits import Cells, Exclusion, Field
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column, Weights
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record
from qtd_ray.codec.rules.batch import Batch
from qtd_ray.codec.rules.cells.axis import cut_at
from qtd_ray.codec.rules.cells.binning import BinnedSample
from qtd_ray.codec.summary import ColumnSummary, FitSettings, NoStatistic, Statistic

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig

Columns = Mapping[str, Column]

FOUND_NOTICE = "Found rules that the table obeys, which drawn rows will keep; `qtd-ray inspect` lists them."


@dataclass(eq=False)
class FitContext:
    """What a rule may read of the table while it is fitted.

    Attributes:
        summaries: The summary of each column.
        sample: The table's rows, or a `RowSample` of a large one; one for each subject, if it has subjects. They
            include the values that are withheld.
        ignored: What the user has switched off: rules as `Rule.describe` writes them, and whole columns.
        columns: The fitted columns, once every `RuleSpec.fit_columns` has been called.
        claimed: The columns that the rules fitted so far have claimed.
        replaced: Those that they have replaced.
        forbidding: Rules that have been fitted, whose exclusions need not be found again.
        settled: Pairs of columns that a lookup or a one-hot group relates, even one that is switched off.
        gapped: The columns that a found order moves so as to keep a gap.
    """

    summaries: Mapping[str, ColumnSummary]
    settings: FitSettings
    sample: Mapping[str, pa.Array]
    ignored: Collection[str] = ()
    columns: dict[str, Column] = field(default_factory=dict)
    claimed: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    forbidding: list[Rule] = field(default_factory=list)
    settled: set[frozenset[str]] = field(default_factory=set)
    gapped: set[str] = field(default_factory=set)
    _offered: set[str] = field(default_factory=set)
    _found: bool = False
    _pinned: dict[str, Numbers] = field(default_factory=dict)

    def wanted(self, text: str, names: Iterable[str]) -> bool:
        """Whether a search may adopt the rule that is written ``text``, about these columns."""
        self._offered.add(_squeezed(text))
        wanted = _squeezed(text) not in self._unwanted and not any(name in self.ignored for name in names)
        self._found |= wanted
        return wanted

    def notices(self) -> Iterator[str]:
        """Whether rules were found; and what was to be ignored, but no search came across."""
        if self._found:
            yield FOUND_NOTICE
        for text in self.ignored:
            if text not in self.columns and _squeezed(text) not in self._offered:
                yield f"No rule that was found is written {text!r}, so ignoring it has no effect."

    @cached_property
    def _unwanted(self) -> set[str]:
        return set(map(_squeezed, self.ignored))

    @cached_property
    def binned(self) -> BinnedSample:
        """The sample in bins, which the searches for rules about cells share."""
        return BinnedSample.of(
            {name: each for name, each in self.columns.items() if name not in self.ignored}, self.sample
        )

    def cut(self, name: str, edges: Numbers) -> None:
        """Make cells of a number or a timestamp start at these positions. Its cells are then numbered anew."""
        if len(edges):
            self._pinned[name] = np.union1d(self._pinned.get(name, edges), edges)
            self.columns[name] = cut_at(self.columns[name], self._pinned[name])


def _squeezed(text: str) -> str:
    return "".join(text.split())


@dataclass(frozen=True)
class RuleDescription:
    """A rule, for a user to read.

    Attributes:
        text: The rule as it would be declared.
        declared: Whether it was, rather than found in the data.
        exceptions: The share of the rows that are drawn to break it, as training rows did.
    """

    text: str
    declared: bool
    exceptions: float = 0.0


class RuleSpec(ABC):
    """What to fit: a declared rule, or a search for rules in the data. A subclass is a frozen dataclass.

    Attributes:
        noun: What an error message calls it.
        exclusive: Whether no other spec may name its columns.
    """

    noun: ClassVar[str] = "a rule"
    exclusive: ClassVar[bool] = True

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that were declared. They must exist."""
        return ()

    @property
    def shared(self) -> Collection[str]:
        """Those of its columns that even an `exclusive` spec may name."""
        return ()

    def check(self, schema: pa.Schema, kinds: Mapping[str, type[Column]]) -> None:
        """Raise ValueError if the columns' types, or the ``kinds`` that the user declared, do not suit the rule."""
        return

    def measure(self, table: Mapping[str, pa.Array], tally: Tally) -> Statistic:
        """The statistic of one piece of the table. Values that may be stored are counted by ``tally``."""
        return NoStatistic()

    def fit_columns(self, measured: Any, context: FitContext) -> Iterable[Column]:
        """The columns that must be encoded otherwise than they would be alone."""
        return ()

    @abstractmethod
    def fit(self, measured: Any, context: FitContext) -> Iterable[Rule]:
        """The fitted rules, from the summary of what `measure` gave. A search may find any number."""


class Rule(ABC):
    """A subclass is a kind of rule, and an instance is one fitted rule. Errors name it by its `str`.

    Attributes:
        kind: The kind's name in stored records.
        example: A declaration in its syntax, if it has one.
        drawn_first: Whether the model draws its fields before those of the columns, rather than after.
        names: The columns that it reads or changes. Its bits are reported under the first.
    """

    kind: ClassVar[str]
    example: ClassVar[str] = ""
    drawn_first: ClassVar[bool] = False

    names: tuple[str, ...]

    # Declaring and fitting

    @classmethod
    def parse(cls, text: str) -> Sequence[Any] | None:
        """The clauses of a declaration: None if it is not in this kind's syntax, and empty if it is malformed."""
        return None

    @classmethod
    @abstractmethod
    def specs(cls, clauses: Sequence[Any], config: CodecConfig) -> Iterable[RuleSpec]:
        """What to fit, from all the clauses that `parse` gave for ``config.rules``."""

    def notices(self, measured: Any, settings: FitSettings) -> Iterator[str]:
        """What the user should be told of how the rule was fitted. A notice gives counts, and never a value."""
        return iter(())

    def describe(self) -> Iterator[RuleDescription]:
        """Each of its clauses."""
        return iter(())

    def violations(self, batch: Batch) -> Iterator[Mask]:
        """For each clause of `describe`, the complete rows that break it, even as one of its exceptions."""
        return (self.broken(batch, self.encode(batch)) for _ in self.describe())

    @property
    def claimed(self) -> tuple[str, ...]:
        """The columns that no other rule may change, since that could break this one."""
        return self.names

    # Encoding and likelihood

    @property
    def fields(self) -> tuple[Field, ...]:
        """Its own k fields."""
        return ()

    @property
    def replaced(self) -> tuple[str, ...]:
        """The columns whose fields the model does not draw, because `replaced_cells` gives them."""
        return ()

    def exclusions(self, columns: Columns, first_field: Mapping[str, int]) -> Iterable[Exclusion]:
        """The cells that the model must not draw together. ``first_field`` numbers each column that it draws."""
        return ()

    def encode(self, batch: Batch) -> Cells:
        """Its own (k, B) cells, with `FREE` where the values that are known do not decide them."""
        return np.zeros((0, len(batch[self.names[0]].known)), np.int32)

    def broken(self, batch: Batch, own: Cells) -> Mask:
        """Which complete rows break the rule. Each costs as much as an unseen value."""
        return np.zeros(own.shape[1], bool)

    def determined(self, own: Cells) -> Mapping[str, Mask]:
        """By column, the rows whose value follows from the rule, so that its place inside its cells costs nothing."""
        return {}

    # Conditions

    @property
    def binding(self) -> bool:
        """Whether conditions that break its `exclusions` are refused. If not, it yields to them."""
        return False

    def contradicted(self, batch: Batch, in_range: bool) -> Mask:
        """The rows whose conditions no values can meet under the rule; if ``in_range``, none in the training range."""
        return np.zeros(len(batch[self.names[0]].known), bool)

    def evidence(self, batch: Batch) -> tuple[Cells, Weights]:
        """What the conditions imply for its own fields. It may also add to the ``weights`` of its columns."""
        return self.encode(batch), {}

    # Decoding: `replaced_cells`, then each column alone, then `propagate` from the last rule back, then `adjust`

    def replaced_cells(self, cells: Mapping[str, Cells], own: Cells) -> Mapping[str, Cells]:
        """The cells of the `replaced` columns, from its own and those of the other columns that it names."""
        return {}

    def propagate(self, batch: Batch, own: Cells) -> None:
        """Pass known values back to the columns that `adjust` would take them from."""
        return

    def adjust(self, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        """Change the values that are not known, so that the rule holds and they agree with its own cells."""
        return

    def best_guess(self, draws: Draws, guesses: Mapping[str, pa.Array]) -> Mapping[str, pa.Array]:
        """Replacements for those of the columns' own best ``guesses`` that could break the rule together."""
        return {}

    # Storing

    @abstractmethod
    def to_record(self) -> Record:
        """All that was fitted, as JSON."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, columns: Columns) -> Self:
        """The inverse of `to_record`."""


def connected(groups: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Groups of names, with those that share a name joined.

    >>> connected([("a", "b"), ("c", "d"), ("b", "e")])
    [('c', 'd'), ('a', 'b', 'e')]
    """
    joined: list[tuple[str, ...]] = []
    for group in groups:
        touching = [each for each in joined if set(each) & set(group)]
        joined = [each for each in joined if each not in touching] + [tuple(dict.fromkeys(chain(*touching, group)))]
    return joined
