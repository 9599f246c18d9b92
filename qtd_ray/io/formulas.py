"""Text that a spreadsheet would run as a formula gets an apostrophe in a CSV file, and loses it when read.

A cell is guarded if it starts with `=`, or if it starts with `+`, `-` or `@` and goes on to compute or call
something. So `-5`, `+`, `<=50K`, `@ann` and `+1-555-0100` are written as they are. Text that already looks guarded
gets one more apostrophe, which makes the two functions exact inverses.
"""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"'*\s*(?:=.|[+\-@].*\w.*[()|!+*/^&=])"


def guard(text: pa.Array) -> pa.Array:
    """Put an apostrophe before every formula."""
    if pc.ascii_ltrim(text, "=+-@' \t\n\f\r").equals(text):
        return text
    return pc.replace_substring_regex(text, f"(?s)^({_FORMULA})", r"'\1")


def unguard(text: pa.Array) -> pa.Array:
    """Undo `guard`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"(?s)^'({_FORMULA})", r"\1")
