"""What a column's name suggests. The words are English; in other languages the values must speak for themselves."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PERSONS = _set("""
    person individual patient subject subj participant respondent customer cust client user member buyer shopper guest
    visitor subscriber passenger student pupil employee worker candidate applicant borrower holder policyholder
    cardholder donor voter resident tenant citizen player athlete driver rider author reviewer owner sender recipient
    payer payee beneficiary account acct
""")
PEOPLE = _PERSONS | _set("pat pt emp case contact child mother father parent spouse household hh family fam")
"""The second set is of words that alone may as well name a count or a height."""
STAFF = _set(
    "doctor physician surgeon nurse provider teacher instructor manager supervisor agent rep salesperson clerk"
)
_AMOUNTS = _set("amount price cost salary income balance total revenue sales population size bytes volume count")
THINGS = _AMOUNTS | _set("""
    product item article sku upc ean isbn part brand make model title movie film book song track album game drug ndc
    diagnosis diagnoses diag dx icd procedure cpt disease species breed gene category class type kind group status
    version city town village county district state province region country nation place birthplace location zip zipcode
    postcode postal area zone tract fips fip site plot station airport origin dest destination route flight store shop
    branch warehouse department dept team league school sch course company firm manufacturer supplier vendor industry
    sector occupation job currency ticker symbol language campaign channel event plan colour color
""")
TIMES = _set("year years yr quarter month months week weeks day days date time timestamp hour hours period wave age")
_STEPS = _set("t rank step trial lag epoch iteration")

_LABELS = _set("id key uuid guid identifier token login username userid handle")
_NUMBERED = _set("no nr num number code ref")
_DOCUMENTS = _set("ssn sin nino nhs mrn passport iban imei pid hid uid ptid subjid usubjid idnum idcode idno")
_NUMBERED_THINGS = _set(
    "case household order invoice ticket policy claim loan card contract serial record licence license security"
)
_PHONES = _set("phone telephone tel mobile cell cellphone fax msisdn")
_STREETS = _set("address addr street")
_FIRST, _LAST = _set("first given fore firstname forename fname"), _set("last family sur surname lastname lname maiden")
_NAMES = _set("name fullname firstname forename fname surname lastname lname")
_MAILS = _set("e email mail full")
_TRAITS = _set("sex gender dob birth birthdate birthday born race ethnicity salary")


@dataclass(frozen=True)
class Hint:
    """The reading of one name.

    Attributes:
        about: What its last noun is: in ``product_owner`` a person, and in ``customer_city`` a thing. So is an amount.
        says: What it claims to hold. A bare ``patient`` or ``account`` is a "noun", which may as well be a category.
            A "number", such as ``nr`` or ``distid``, is weaker still.
        rest: Its other words, which the columns of one person share, as ``sender_name`` and ``sender_email`` do.
        is_trait: Whether it is an attribute that people have and things do not.
        is_scale: Whether it is a time, an amount or a rank, of which each row may have its own with no row being named.
    """

    about: Literal["person", "staff", "thing", "time", ""]
    says: Literal["id", "noun", "number", "phone", "address", "name", "first name", "last name", ""]
    rest: str
    is_trait: bool
    is_scale: bool


@cache
def hint(name: str) -> Hint:
    """Read a column's name.

    >>> [(hint(name).about, hint(name).says) for name in ("PatientID", "customer_city", "acct no", "num_children")]
    [('person', 'id'), ('thing', ''), ('person', 'id'), ('', '')]
    """
    words = [part for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) for part in _split(word.lower())]
    nouns = {"person": PEOPLE | _DOCUMENTS, "staff": STAFF, "thing": THINGS, "time": TIMES}
    about = next((kind for word in reversed(words) for kind, known in nouns.items() if word in known), "")
    rest = " ".join(word for word in words if word not in _NAMES | _FIRST | _LAST | _MAILS | _STREETS)
    says, is_trait = _says(words), not _TRAITS.isdisjoint(words)
    is_scale = about == "time" or (not says and not (_AMOUNTS | _STEPS).isdisjoint(words[-1:]))
    return Hint(about, says, rest, is_trait, is_scale)  # type: ignore[arg-type]


def _split(word: str) -> list[str]:
    """A known noun and its ending, as in ``patientid``."""
    for ending in "id", "no", "num", "number", "name", "fip", "fips":
        if word.endswith(ending) and word.removesuffix(ending) in PEOPLE | STAFF | THINGS | _NUMBERED_THINGS | _PHONES:
            return [word.removesuffix(ending), ending]
    return [word]


def _says(words: list[str]) -> str:
    numbered = bool(words) and words[-1] in _NUMBERED
    *_, before, last = ["", "", *(words[:-1] if numbered else words)]
    if last in _PHONES and (last != "cell" or not before):
        return "phone"
    if (
        last in _LABELS | _DOCUMENTS
        or words[:1] == ["id"]
        or (numbered and last in _PERSONS | STAFF | _NUMBERED_THINGS)
    ):
        return "id"
    if last in _NAMES:
        return "first name" if _FIRST & {before, last} else "last name" if _LAST & {before, last} else "name"
    if last in _STREETS or (before, last) == ("address", "line"):
        return "address"
    if words and _PERSONS.union(STAFF).issuperset(words):
        return "noun"
    return "number" if numbered or last.endswith(("id", "nr")) else ""
