"""Text that a spreadsheet would run as a formula gets an apostrophe in a CSV file, and loses it when read.

A cell that starts with `=`, `+`, `-` or `@` is guarded unless it is known to be harmless: a number, a phone number, or
words among which there is no operator and no cell's address. Text that already looks guarded gets one more apostrophe,
which makes the two functions exact inverses.
"""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

_SIGNS = "=+@＝＋＠－-"
"""Spreadsheets in East Asian locales take the full-width signs too."""

_SIGNED = rf"(?s)^'*\s*[{_SIGNS}]."
_HARMLESS = "|".join(
    [
        r"[+-][\d.,]+[eE][+-]\d+",  # -1.5e-3
        r"[+-]\d\d:\d\d",  # a UTC offset
        r"\+\d{1,3}(?:[ .\-/()]{0,3}\d){6,14}(?: ?(?:x|ext\.? ?)\d+)?",  # +1 (555) 010-0100 x12
        r"[-+/ ]+",  # +/-
    ]
)
_WORDS = r"[+\-@][\pL\pM\pN\p{Sc} _.,%?]+"
_ADDRESS = r"(?i)\b(?:[a-z]{1,3}\$?\d+|r\d*c\d*)\b"


def guard(text: pa.Array) -> pa.Array:
    """Put an apostrophe before every formula."""
    if pc.utf8_ltrim(text, _SIGNS + "' \t\n\f\r").equals(text):
        return text
    signed, harmless, words, address = (
        pc.match_substring_regex(text, pattern) for pattern in (_SIGNED, f"^(?:{_HARMLESS})$", f"^{_WORDS}$", _ADDRESS)
    )
    formula = pc.and_not(signed, pc.or_(harmless, pc.and_not(words, address)))
    return pc.if_else(formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguard(text: pa.Array) -> pa.Array:
    """Undo `guard`."""
    if not (quoted := pc.starts_with(text, "'")).true_count:
        return text
    return pc.if_else(pc.and_(quoted, pc.match_substring_regex(text, _SIGNED)), pc.utf8_slice_codeunits(text, 1), text)
