"""Lists of names and of kinds of street, from Faker. It is slow to import, so that waits until a list is needed."""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module

_ENGLISH = ("en", "en_US", "en_GB", "en_IE", "en_NZ")
_OTHERS = (
    *("en_IN", "en_PK", "en_NG", "de_DE", "fr_FR", "es_ES", "es_MX", "pt_BR", "it_IT", "nl_NL", "sv_SE", "da_DK"),
    *("fi_FI", "pl_PL", "cs_CZ", "hu_HU", "ro_RO", "tr_TR", "id_ID", "ru_RU", "zh_CN", "ja_JP"),
)


def _names(part: str, locales: tuple[str, ...]) -> set[str]:
    lists = [f"{part}_names", f"{part}_names_male", f"{part}_names_female", f"{part}_romanized_names"]
    providers = [import_module(f"faker.providers.person.{locale}").Provider for locale in locales]
    return {name for provider in providers for each in lists for name in getattr(provider, each, ())}


@cache
def known_names(part: str) -> frozenset[str]:
    """The "first" or "last" names of many languages, in lower case."""
    return frozenset(name.lower() for name in _names(part, _ENGLISH + _OTHERS))


@cache
def plain_names(part: str) -> tuple[str, ...]:
    """The "first" or "last" names in English that are one word of ASCII letters, and so suit an e-mail address."""
    return tuple(sorted(filter(re.compile(r"[A-Z][a-z]+").fullmatch, _names(part, _ENGLISH))))


@cache
def street_kinds() -> tuple[str, ...]:
    """Such as "Road" and "Avenue"."""
    return tuple(sorted(set(import_module("faker.providers.address.en_US").Provider.street_suffixes)))
