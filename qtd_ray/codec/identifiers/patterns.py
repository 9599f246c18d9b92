"""Stand-ins that are spelt like the real identifiers, character by character: codes, phones, cards, IBANs and UUIDs."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec.identifiers.numbering import Indices, Numbering
from qtd_ray.codec.numbers.counts import hashes
from qtd_ray.codec.records import Record

DIGITS, _UPPER, _LOWER = string.digits, string.ascii_uppercase, string.ascii_lowercase
_HEX = DIGITS + "abcdef"
_CLASSES = (DIGITS, _HEX, _HEX.upper(), _UPPER, _LOWER, DIGITS + _UPPER, DIGITS + _LOWER, DIGITS + _UPPER + _LOWER)
_MOST_NUMBERS = 10**18
_FREE_DIGITS = {"phone": 6, "card": 11, "iban": 10}
"""How many of the last digits are drawn freely. Those before them say the country, the area or the bank."""


@dataclass(frozen=True)
class Pattern:
    """Writes a number with an alphabet for each place. One that is too large gets more digits before its first place.

    Attributes:
        alphabets: The characters of each place. Most places have just one.
        check: "card" or "iban" to set the check digits, whose places hold a 0; else "".
    """

    alphabets: tuple[str, ...]
    numbering: Numbering
    check: str = ""

    @classmethod
    def fixed(cls, spelling: str, salt: int) -> Pattern:
        """With a hexadecimal digit at each ``x`` or ``X``, and the variant of a UUID at a ``y`` or ``Y``."""
        places = {"x": _HEX, "X": _HEX.upper(), "y": "89ab", "Y": "89AB"}
        return cls._scattered([places.get(each, each) for each in spelling], salt)

    @classmethod
    def like(cls, values: Sequence[str], form: str, count: int, min_count: int, salt: int) -> Pattern:
        """The commonest spelling of some of the ``count`` distinct ``values``.

        A place keeps its characters if each is there in ``min_count`` of them; else only their class, such as digits.
        """
        counted = [re.fullmatch(r"(\D*)([0-9]{1,18})(\D*)", value) for value in values]
        affixes = Counter((each[1], each[3]) for each in counted if each).most_common(1)
        if form == "code" and affixes and affixes[0][1] >= 0.9 * len(values):
            prefix, suffix = affixes[0][0]
            if affixes[0][1] >= min_count or not prefix + suffix:
                digits = [each[2] for each in counted if each and (each[1], each[3]) == (prefix, suffix)]
                return cls.counter(prefix, digits, suffix, count, salt)
        shapes = [(re.sub(r"[^\W_]", "a", value), value[: 2 * (form == "iban")]) for value in values]
        shape = Counter(shapes).most_common(1)[0][0]
        alike = [value for value, own in zip(values, shapes, strict=True) if own == shape]
        places = list(zip(*alike, strict=True))
        digits_at = [i for i, seen in enumerate(places) if set(seen) <= set(DIGITS)]
        last_run = [i for k, i in enumerate(digits_at) if digits_at[-1] - i == len(digits_at) - 1 - k]
        free = digits_at[-_FREE_DIGITS[form] :] if form in _FREE_DIGITS else last_run
        alphabets = [DIGITS if i in free else _alphabet(seen, min_count) for i, seen in enumerate(places)]
        if form == "card":
            alphabets[0], alphabets[-1] = alphabets[0].replace("0", ""), "0"
        if form == "iban":
            alphabets[:4] = [*shape[1], "0", "0"]
        return cls._scattered(alphabets, salt, form if form in ("card", "iban") else "")

    @classmethod
    def counter(cls, prefix: str, digits: Sequence[str], suffix: str, count: int, salt: int) -> Pattern:
        """For codes that differ only in one number, of which these are some."""
        width, numbers = max(map(len, digits)), list(map(int, digits))
        low = 0 if any(len(each) == width and each[0] == "0" for each in digits) else 10 ** (width - 1)
        numbering = Numbering.beside(low, 10**width, (min(numbers), max(numbers)), count, salt)
        return cls((*prefix, *[DIGITS] * width, *suffix), numbering)

    @classmethod
    def _scattered(cls, alphabets: Sequence[str], salt: int, check: str = "") -> Pattern:
        stop = prod(len(alphabets[i]) for i in _counting_places(alphabets))
        return cls(tuple(alphabets), Numbering(((0, stop),), stop, salt), check)

    def __call__(self, indices: Indices) -> pa.Array:
        """The stand-ins with these numbers. No two are equal."""
        numbers, counting = self.numbering(indices), _counting_places(self.alphabets)
        left, noise = numbers, hashes(numbers)
        characters = np.empty((len(self.alphabets), len(numbers)), np.uint32)
        for place in reversed(range(len(self.alphabets))):
            alphabet = np.array(list(map(ord, self.alphabets[place])), np.uint32)
            if place in counting:
                left, chosen = np.divmod(left, len(alphabet))
            else:
                chosen = ((noise := hashes(noise)) % np.uint64(len(alphabet))).astype(np.int64)
            characters[place] = alphabet[chosen]
        texts, extra = np.empty(len(numbers), object), np.strings.str_len(overflow := left.astype(str)) * (left > 0)
        for length in np.unique(extra).tolist():
            rows, at = extra == length, counting[0] if counting else len(characters)
            more = overflow[rows].view(np.uint32).reshape(rows.sum(), -1).T[:length]
            whole = self._checked(np.concatenate([characters[:at, rows], more, characters[at:, rows]]))
            texts[rows] = np.ascontiguousarray(whole.T).view(f"U{len(whole)}")[:, 0]
        return pa.array(texts, pa.string())

    def _checked(self, characters: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """(L, B) characters, with their check digits set."""
        if not self.check:
            return characters
        codes = characters[[chr(each).isalnum() for each in characters[:, 0]]].astype(np.int64)
        values = np.where(codes > ord("9"), codes - ord("A") + 10, codes - ord("0"))
        if self.check == "card":
            doubled = 2 * values[-2::-2]
            characters[-1] = ord("0") + -(values[-1::-2].sum(0) + (doubled // 10 + doubled % 10).sum(0)) % 10
        else:
            remainder = np.zeros(characters.shape[1], np.int64)
            for value in np.roll(values, -4, 0):
                remainder = (remainder * np.where(value > 9, 100, 10) + value) % 97
            characters[2:4] = ord("0") + np.array(np.divmod(98 - remainder, 10))
        return characters

    def to_record(self) -> Record:
        numbering = self.numbering
        ranges = [list(each) for each in numbering.ranges]
        spelling = {"alphabets": list(self.alphabets), "check": self.check}
        return spelling | {"ranges": ranges, "stop": numbering.stop, "salt": numbering.salt}

    @classmethod
    def from_record(cls, record: Record) -> Pattern:
        ranges = tuple((int(first), int(stop)) for first, stop in record["ranges"])
        return cls(tuple(record["alphabets"]), Numbering(ranges, int(record["stop"]), record["salt"]), record["check"])


def _alphabet(seen: Sequence[str], min_count: int) -> str:
    frequent = {each: times for each, times in Counter(seen).items() if times >= max(min_count, 2)}
    if sum(frequent.values()) >= 0.95 * len(seen) or not seen[0].isalnum():
        return "".join(sorted(frequent)) or seen[0]
    return next((each for each in _CLASSES if set(seen) <= set(each)), _LOWER)


def _counting_places(alphabets: Sequence[str]) -> list[int]:
    """The last places that vary, as many as one number can fill. Any before them take hashes of that number."""
    places, size = [], 1
    for place in reversed([i for i, alphabet in enumerate(alphabets) if len(alphabet) > 1]):
        if (size := size * len(alphabets[place])) > _MOST_NUMBERS:
            break
        places.append(place)
    return places[::-1]
