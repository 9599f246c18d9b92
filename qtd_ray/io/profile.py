"""What a column of text holds, from all of its rows, in memory that does not grow with them.

Every value has one *form*, such as "integer" or "dmy". A column's profile counts its forms and keeps an example of
each. The type follows from those counts, so it does not depend on how the rows were split into files or batches.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io import clocks, dates, numbers
from qtd_ray.io.parsing import MISSING, encoded

BOOLEANS = {"true or false": "(?i:true|false)", "yes or no": "(?i:yes|no)"}
_LETTERS = {"t": "[Tt]", "f": "[Ff]", "y": "[Yy]", "n": "[Nn]"}
_ITEM = r" *(?:-?\d+\.?\d*(?:[eE][-+]?\d+)?|null|NaN|-?Infinity) *"
_FORMS = {
    **numbers.FORMS,
    "season": dates.SEASON,
    **dates.FORMS,
    **BOOLEANS,
    **_LETTERS,
    **clocks.FORMS,
    "dated": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.+",
    "vector": rf"\[{_ITEM}(?:,{_ITEM})*\]",
    "amount": numbers.AMOUNT,
    "quantity": r"-?\d[\d.,]* [A-Za-zµ°][A-Za-z/²³]{0,3}",
    "missing": "(?i:" + "|".join(rf"\Q{word}\E" for word in MISSING) + ")",
}
NUMBERS = numbers.FORMS.keys() - {"code"}
_ANY_FORM = "^(?:" + "|".join(_FORMS.values()) + ")$"


def are_values(cells: pa.Array) -> pa.BooleanArray:
    """Which cells are numbers, amounts, dates or times."""
    patterns = (_FORMS[form] for form in (*NUMBERS, "amount", *dates.FORMS, *clocks.FORMS))
    return pc.match_substring_regex(cells, f"^(?:{'|'.join(patterns)})$")


@dataclass
class ColumnProfile:
    """What has been seen of one column.

    Attributes:
        name: The column's name.
        quoted: Whether the format marks these values as strings, as JSON does. Then plain numbers are text.
        counts: Rows by form.
        examples: For each form, a value and the file that it is in.
        extremes: The least and the greatest of the integers, or zero.
        fractional: Whether some number is not whole, or too great to tell.
        endings: The last three characters of the numbers with a point, which tell 3.1 from 3.10.
        units: The currencies and percent signs of the amounts, and "" if there is any amount at all.
        short_years: The years that are written with two digits.
        digits: How many digits after the seconds the times need, or -1 if there are none.
        zones: The UTC offsets of the times, with "" for a time that has none.
        lengths: The least and the greatest length of the vectors.
    """

    name: str
    quoted: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    extremes: tuple[int, int] = (0, 0)
    fractional: bool = False
    endings: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    short_years: set[int] = field(default_factory=set)
    digits: int = -1
    zones: set[str] = field(default_factory=set)
    lengths: set[int] = field(default_factory=set)

    def add(self, column: pa.ChunkedArray, file: str) -> None:
        """Take in a batch of the column."""
        text = encoded(column)
        counts = np.bincount(text.indices.drop_null().to_numpy(), minlength=len(text.dictionary))
        rest = pa.record_batch({"value": text.dictionary, "count": counts}).drop_null()
        self._classify(rest, _FORMS, file)

    def add_unquoted(self, counts: Counter[str]) -> None:
        """Take in, by form, the rows of a quoted column that were not strings. Its strings then count as cells."""
        self.quoted, self.fractional = False, self.fractional or "point" in counts
        self.counts += counts
        self.examples = {form: (form, "") for form in counts} | self.examples

    def _classify(self, rest: pa.RecordBatch, forms: dict[str, str], file: str) -> None:
        for form, pattern in forms.items():
            if form == "code" and len(rest):
                # After the commonest numbers, set plain text aside in one pass rather than try every form on it.
                rest = self._count("text", rest, pc.invert(pc.match_substring_regex(rest["value"], _ANY_FORM)), file)
            if not len(rest):
                return
            rest = self._count(form, rest, pc.match_substring_regex(rest["value"], f"^(?:{pattern})$"), file)

    def _count(self, form: str, rest: pa.RecordBatch, found: pa.BooleanArray, file: str) -> pa.RecordBatch:
        """Count the values found to have a form, and return the others."""
        if not found.true_count:
            return rest
        values, counts = (rest.filter(found) if found.false_count else rest).columns
        if form == "amount":
            # An amount has the form of the number that it holds.
            self.units |= {"", *numbers.units(values)}
            held = pa.record_batch({"value": numbers.bare(values), "count": counts})
            self._classify(held, numbers.FORMS | {"text": ".*"}, file)
        else:
            self.counts[form] += pc.sum(counts).as_py()
            self.examples.setdefault(form, (values[0].as_py()[:60], file))
            self._measure(form, values)
        return rest.filter(pc.invert(found)) if found.false_count else rest[:0]

    def _measure(self, form: str, values: pa.Array) -> None:
        if form == "point":
            self.endings.update(pc.unique(pc.utf8_slice_codeunits(values, -3)).to_pylist())
        if form in ("integer", "long"):
            exact = pa.int64() if form == "integer" else pa.decimal128(38, 0)
            low, high = pc.min_max(numbers.parse_numbers(values, exact, ".")).as_py().values()
            self.extremes = (min(self.extremes[0], int(low)), max(self.extremes[1], int(high)))
        elif form in ("exponent", "point", "point or thousands") and not self.fractional:
            parsed = numbers.parse_numbers(values, pa.float64(), ".")
            self.fractional = pc.any(pc.not_equal(parsed, pc.floor(parsed))).as_py()
            self.fractional |= pc.max(pc.abs(parsed)).as_py() > 2**53
        elif form in dates.FORMS:
            digits, zones = dates.precision_and_offsets(values)
            self.digits, self.zones = max(self.digits, digits), self.zones | zones
            self.short_years |= set() if form == "year first" else dates.short_years(values)
        elif form in clocks.FORMS:
            self.digits = max(self.digits, clocks.precision(values))
        elif form == "vector":
            self.lengths.update(count + 1 for count in pc.min_max(pc.count_substring(values, ",")).as_py().values())
            self.lengths = {min(self.lengths), max(self.lengths)}

    @property
    def forms(self) -> set[str]:
        """The forms seen, leaving out the words for a missing value, and months that only look like seasons."""
        return self.counts.keys() - {"missing", "season" if "period" in self.counts else ""}

    def example(self, forms: Collection[str]) -> str:
        """An example of one of these forms, and where it is."""
        value, file = next(example for form, example in self.examples.items() if form in forms)
        return f"{value!r} in {file}" if file else repr(value)
