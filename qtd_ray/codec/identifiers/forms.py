"""The forms that identifiers have, each as a test of one value."""

from __future__ import annotations

import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Sequence

from qtd_ray.codec.identifiers import gazetteer

_EMAIL = re.compile(r"\w@[\w-]+(\.[\w-]+)*\.[^\W\d_]{2,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_DIGEST = re.compile(r"(?=.*\d)(?=.*[a-f])(0x)?[0-9a-f]{16,}|[0-9a-f]{2}([:-][0-9a-f]{2}){5}", re.I)
_PHONE = re.compile(r"(?P<number>\+?\(?\d[\d ()./-]{6,}\d)( ?(x|ext\.?) ?\d+)?")
_NO_PHONE = re.compile(r"\d{4}[./-]\d\d?[./-]\d\d?\b.*|\d\d?[./-]\d\d?[./-]\d{4}\b.*|\d{1,3}([. ]\d{3})+|.* - .*")
_CODE = re.compile(r"(?=.*\d{3})(?=.*[A-Za-z])(?!\w+://)[\w#/.:-]+", re.A)
_DIAGNOSIS = re.compile(r"[A-Z]\d\d(\.?[\dA-Z]{1,4})?")
_NAME_WORD = re.compile(r"[^\W\d_]+(['’.-][^\W\d_]*)*,?")
_TITLES = frozenset({"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "master", "jr", "sr", "ii", "iii", "md", "phd"})
_SHORT_STREETS = frozenset({"st", "rd", "ave", "av", "blvd", "ln", "dr", "ct", "pl", "hwy", "pkwy", "cir", "close"})
_OTHER_STREETS = re.compile(
    r"(\d+\w?,? )?(rue|avenue|boulevard|chemin|via|viale|piazza|calle|avenida|rua|ul\.) \D.*"
    r"|\D*(straße|strasse|str\.|weg|platz|gasse|allee|ring|laan|straat|gatan|vägen|vej|gade) \d+.*",
    re.I,
)


def luhn_sum(digits: str) -> int:
    """A multiple of 10 for a valid card number."""
    return sum(int(digit) if i % 2 == 0 else sum(divmod(2 * int(digit), 10)) for i, digit in enumerate(digits[::-1]))


def iban_remainder(iban: str) -> int:
    """1 for a valid IBAN."""
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97


def is_card(value: str) -> bool:
    digits = re.sub(r"[ -]", "", value)
    return bool(re.fullmatch(r"[1-9]\d{12,18}", digits, re.A)) and luhn_sum(digits) % 10 == 0


def is_iban(value: str) -> bool:
    iban = value.replace(" ", "")
    return bool(re.fullmatch(r"[A-Z]{2}\d\d[A-Z\d]{11,30}", iban, re.A)) and iban_remainder(iban) == 1


def is_ip(value: str) -> bool:
    try:
        return bool(ipaddress.ip_address(value))
    except ValueError:
        return False


def is_phone(value: str) -> bool:
    """Or a number that is written like one, such as 078-05-1120; but no date, amount or range."""
    if not (found := _PHONE.fullmatch(value)) or _NO_PHONE.fullmatch(value):
        return False
    groups = re.findall(r"\d+", found["number"])
    return 9 <= len("".join(groups)) <= 15 and (len(groups) >= 3 or (value[0] in "+(0" and "." not in value))


def is_address(value: str) -> bool:
    if numbered := re.match(r"\d+[a-z]?,? \w+\W+(.+)", value.lower()):
        kinds = _SHORT_STREETS.union(map(str.lower, gazetteer.street_kinds()))
        if not kinds.isdisjoint(re.findall(r"\w+", numbered[1])):
            return True
    return bool(_OTHER_STREETS.fullmatch(value)) and any(map(str.isdigit, value))


FORMS: dict[str, Callable[[str], object]] = {
    "email": _EMAIL.search,
    "iban": is_iban,
    "card": is_card,
    "uuid": _UUID.fullmatch,
    "ip": is_ip,
    "digest": _DIGEST.fullmatch,
    "phone": is_phone,
    "address": is_address,
}
"""A value has the first of these that it passes."""


def form_of(value: str) -> str:
    """The name of a value's form, or "" if it has none.

    >>> [form_of(each) for each in ("a@b.org", "4111 1111 1111 1111", "+44 20 7946 0958", "2021-03-14", "1 High St")]
    ['email', 'card', 'phone', '', 'address']
    """
    return next((name for name, passes in FORMS.items() if passes(value)), "")


def shared_form(values: Sequence[str]) -> str:
    """The commonest form, if most of the values have one."""
    found = Counter(filter(None, map(form_of, values)))
    return found.most_common(1)[0][0] if found.total() > len(values) / 2 else ""


def is_personal(value: str) -> bool:
    """Whether one value is somebody's beyond doubt, whatever the rest of its column is."""
    return bool("@" in value and _EMAIL.search(value)) or is_iban(value)


def are_codes(values: Sequence[str]) -> bool:
    """Whether these are like ``C00123``. Diagnosis codes such as ``E11.9`` differ in their first letter."""
    if share(values, _DIAGNOSIS.fullmatch) > 0.8 and len({value[0] for value in values}) > 2:
        return False
    return share(values, _CODE.fullmatch) > 0.8


def name_parts(value: str) -> list[str]:
    """The words of what could be a personal name, in lower case and from the first name on.

    >>> name_parts("O'Neil, Dr. Mary"), name_parts("Route 66")
    (['mary', "o'neil"], [])
    """
    last, _, first = value.lower().rpartition(",")
    words = f"{first} {last}".split()
    if len(words) > 5 or not all(map(_NAME_WORD.fullmatch, words)):
        return []
    return [word for word in words if word.rstrip(".") not in _TITLES]


def share(values: Sequence[str], passes: Callable[[str], object]) -> float:
    return sum(bool(passes(value)) for value in values) / max(len(values), 1)
