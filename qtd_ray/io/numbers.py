"""Numbers as people write them: decimal points or commas, grouped thousands, exponents, currencies and percents."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

_SIGN = "[-+−]?"
_WHOLE = r"(?:0|[1-9]\d*)"
_EXPONENT = r"(?:[eE][-+]?\d+)"
_LEAD = r"[1-9]\d{0,2}"
_GAP = r"[\x{a0}\x{202f}\x{2009}'’]"
_CODES = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|kr\.?|zł|Kč|Rs\.?"
_SPACE = r"[ \x{a0}\x{202f}]"
_UNIT = rf"[A-Z]{{0,2}}\$|\p{{Sc}}|%|‰|{_CODES}"
_DIGITS = rf"[.,]?\d(?:[\d., ]|{_GAP})*"


def _fraction(mark: str, group: str) -> str:
    grouped = rf"{_LEAD}(?:(?:{group}|{_GAP}| )\d{{3}})+{mark}\d+"
    return rf"{_SIGN}(?:(?:{_WHOLE}{mark}\d*|{mark}\d+){_EXPONENT}?|{grouped})"


FORMS = {
    # A value takes the first form that it matches.
    "integer": r"0|-?[1-9]\d{0,17}|[-+−](?:0|[1-9]\d{0,5})",
    "point or thousands": rf"{_SIGN}{_LEAD}\.\d{{3}}",
    "exponent": rf"{_SIGN}\d(?:\.\d+)?{_EXPONENT}",
    "point": _fraction(r"\.", ","),
    "code": r"0\d+|\+\d+|-?\d{39,}",
    "long": r"[-−]?[1-9]\d*",
    "comma or thousands": rf"{_SIGN}{_LEAD},\d{{3}}",
    "comma": _fraction(",", r"\."),
    "grouped by commas": rf"{_SIGN}{_LEAD}(?:,\d{{3}})+",
    "grouped by points": rf"{_SIGN}{_LEAD}(?:\.\d{{3}}){{2}}",
    "grouped by gaps": rf"{_SIGN}{_LEAD}(?:{_GAP}\d{{3}})+",
    "infinite": rf"{_SIGN}(?i:inf|infinity)",
}
AMOUNT = "|".join(
    [
        # A currency's letters need a space after them: CAD123 is a code.
        rf"[-+−(]? ?(?:[A-Z]{{0,2}}\$|\p{{Sc}}|%|(?:{_CODES}){_SPACE}){_SPACE}*(?:[-+−(]?{_DIGITS}[-)]?|-)",
        rf"[-+−(]?{_DIGITS}\)?{_SPACE}?(?:{_UNIT})[-)]?",
        rf"\({_DIGITS}\)|{_DIGITS}-",
    ]
)
"""Numbers with a unit or an accountant's sign: $5, 5 €, 5%, (5), 5-, and $- for zero."""


def units(amounts: pa.Array) -> set[str]:
    """The currencies and percent signs that these amounts have."""
    return set(pc.extract_regex(amounts, f"(?P<unit>{_UNIT})").flatten()[0].drop_null().unique().to_pylist())


def bare(amounts: pa.Array) -> pa.Array:
    """Amounts as the numbers that they hold.

    >>> bare(pa.array(["($1,200.50)", "5 %", "4-", "$ -"])).to_pylist()
    ['-1,200.50', '5', '-4', '0']
    """
    text = pc.replace_substring_regex(amounts, f"{_SPACE}*(?:{_UNIT}){_SPACE}*", "")
    text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    lakhs = pc.match_substring_regex(text, r"^-?\d\d?(?:,\d\d)+,\d{3}\b")
    text = pc.if_else(lakhs, pc.replace_substring(text, ",", ""), text)
    # Only beside a unit is it certain that a space groups thousands.
    return pc.replace_substring(pc.if_else(pc.equal(text, "-"), "0", text), " ", "\xa0")


def parse_numbers(text: pa.Array, target: pa.DataType, decimal: str) -> pa.Array:
    """Texts as numbers of the target type. Raises `ArrowInvalid` rather than round to an integer or a decimal."""
    if decimal == ".":
        try:
            return text.cast(target)
        except pa.ArrowException:
            pass  # Rare spellings take the slow way below.
    plain = _plain(text, decimal)
    if not pa.types.is_integer(target):
        return plain.cast(pa.float32()).cast(target) if target == pa.float16() else plain.cast(target)
    # A float would round 9007199254740993 in a column that also holds 2.00E+05 or 3.0.
    return plain.cast(pa.decimal128(38, 0)).cast(target)


def _plain(text: pa.Array, decimal: str) -> pa.Array:
    """Respell numbers as Arrow reads them. A mark that groups anything but thousands stays, and fails there."""
    group = "," if decimal == "." else r"\."
    if (amounts := pc.match_substring_regex(text, f"^(?:{AMOUNT})$")).true_count:
        text = pc.if_else(amounts, bare(text), text)
    text = pc.replace_substring(text, "−", "-")
    separator = f"(?:{group}|{_GAP}| )"
    grouped = pc.match_substring_regex(text, rf"^[-+]?{_LEAD}(?:{separator}\d{{3}})+(?:\{decimal}\d*)?$")
    if grouped.true_count:
        text = pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return pc.utf8_ltrim(text, "+")
