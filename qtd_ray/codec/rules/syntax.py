"""The words of declarations. A name that could be misread stands between backticks, and such a value in quotes."""

from __future__ import annotations

import re
from collections.abc import Callable

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WORD = re.compile(r"""[^\s,()<>=!'"`]+""")
_TOKEN = re.compile(rf"""`(?:[^`]|``)*`|'(?:[^']|'')*'|"(?:[^"]|"")*"|[<>=!]=|{_WORD.pattern}|\S""")
_KEYWORDS = {"if", "then", "and", "or", "in", "is", "not", "null"}


def _written(text: str, quote: str) -> str:
    plain = _WORD.fullmatch(text) and text.lower() not in _KEYWORDS
    return text if plain else quote + text.replace(quote, 2 * quote) + quote


def written_name(name: str) -> str:
    """A column's name as `Tokens.name` reads it."""
    return _written(name, "`")


def quoted(name: str) -> str:
    """A column's name in a formula, an order or ``seen(...)``. These have no keywords, so it may hold spaces."""
    return f"`{name}`" if re.search(rf"[-+*/^()<>=,!]|^{NUMBER}$|^(?i:if)\b|^\s|\s$", name) else name


def split_names(text: str, separator: str) -> tuple[tuple[str, ...], list[str]]:
    """The column names in ``text`` and the separators between them, or no names unless two or more differ.

    >>> split_names("`a<b` <= c", "[<>]=?")
    (('a<b', 'c'), ['<='])
    """
    words = re.split(f"({separator})(?=[^`]*(?:`[^`]*`[^`]*)*$)", text)
    names = tuple(word.strip().strip("`") for word in words[::2])
    return (names, words[1::2]) if len(set(names)) == len(names) > 1 and all(names) else ((), [])


def written_value(value: str | None) -> str:
    """A value as `Tokens.value` reads it.

    >>> print(*map(written_value, ["CA", "O'Hare", "null", None]))
    CA 'O''Hare' 'null' null
    """
    return "null" if value is None else _written(value, "'")


class Tokens:
    """A declaration, read from the left. What is not where it belongs raises SyntaxError."""

    def __init__(self, text: str) -> None:
        self._rest: list[str] = _TOKEN.findall(text)

    def skip(self, *words: str) -> bool:
        """Whether these words are next, in any case. If so, they are consumed."""
        if found := [each.lower() for each in self._rest[: len(words)]] == list(words):
            del self._rest[: len(words)]
        return found

    def expect(self, *choices: str) -> str:
        """Whichever of ``choices`` is next."""
        for choice in choices:
            if self.skip(choice):
                return choice
        raise SyntaxError

    def end(self, *words: str) -> None:
        """Nothing is left but ``words``."""
        if not self.skip(*words) or self._rest:
            raise SyntaxError

    def name(self) -> str:
        return self._word("`")

    def value(self) -> str | None:
        return None if self.skip("null") else self._word("'\"")

    def separated[T](self, read: Callable[[], T], separator: str) -> tuple[T, ...]:
        """One or more items."""
        items = [read()]
        while self.skip(separator):
            items.append(read())
        return tuple(items)

    def listed[T](self, read: Callable[[], T]) -> tuple[T, ...]:
        """``(a, b, ...)``."""
        self.expect("(")
        items = self.separated(read, ",")
        self.expect(")")
        return items

    def _word(self, quotes: str) -> str:
        token = self._rest.pop(0) if self._rest else ""
        if len(token) > 1 and (quote := token[0]) in quotes:
            return token[1:-1].replace(2 * quote, quote)
        if _written(token, "'") != token:
            raise SyntaxError
        return token
