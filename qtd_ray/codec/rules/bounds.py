"""Comparisons with a constant, such as ``0 <= age < 120``. Each is short for an implication."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import pairwise

from qtd_ray.codec.rules.syntax import NUMBER, written_name

_CONSTANT = re.compile(rf"[-+]?{NUMBER}|(['\"]?)(\d{{4}}-\d\d-\d\d[T ]?[\d:]*|\d\d:\d\d[\d:]*)\1")
_SIGN = re.compile(r"([<>]=?)(?=[^`]*(?:`[^`]*`[^`]*)*$)")
_MIRRORED = str.maketrans("<>", "><")


def without_bounds(text: str, columns: Collection[str]) -> list[str]:
    """A declaration as one or more that compare no column with a constant. A name in ``columns`` is no constant.

    >>> without_bounds("0 < low <= 2020", ["low", "2020"])
    ['if low is not null then low > 0', 'low <= 2020']
    """
    words = [word.strip() for word in _SIGN.split(text)]
    terms, signs = words[::2], words[1::2]
    constants = {term for term in terms if _CONSTANT.fullmatch(term) and term not in columns}
    if not constants or constants == set(terms) or re.match(r"(?i)\s*if\s", text):
        return [text]
    declarations = []
    for (left, right), sign in zip(pairwise(terms), signs, strict=True):
        if left in constants:
            left, sign, right = right, sign.translate(_MIRRORED), left
        name = written_name(left.strip("`"))
        declarations.append(
            f"if {name} is not null then {name} {sign} {right}" if right in constants else f"{left} {sign} {right}"
        )
    return declarations
