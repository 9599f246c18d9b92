"""Groups of flags that several commands share, each backed by one section of the `--config` file."""

from __future__ import annotations

import difflib
import functools
import inspect
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import typer

_ConfigFlag = Annotated[
    str | None, typer.Option(metavar="FILE.toml", help="Settings, including those with no flag. Flags win over it.")
]


@dataclass(frozen=True, kw_only=True)
class Flags:
    """A subclass's fields are flags, named as in the configuration class that it builds. None means not given."""

    section: ClassVar[str]
    configured: Mapping[str, Any] = field(default_factory=dict)

    def _build[Config](self, kind: type[Config], **parsed: Any) -> Config:
        """The section's settings, overridden by the flags. `parsed` replaces flags that need more than copying."""
        hints = get_type_hints(kind)
        _check_known(self.configured, hints, f"setting in [{self.section}]")
        for name, value in self.configured.items():
            if not _fits(value, hints[name]):
                raise ValueError(f"{name} in [{self.section}] cannot be {value!r}: it has the wrong type")
        settings = dict(self.configured)
        for name, value in ({name: getattr(self, name) for name in _flag_names(type(self))} | parsed).items():
            if isinstance(value, dict):
                settings[name] = settings.get(name, {}) | value
            elif isinstance(value, list):
                settings[name] = settings.get(name, []) + value
            elif value is not None:
                settings[name] = value
        return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()})


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """A command for typer in which each parameter that is a `Flags` is spread into its flags, plus `--config`."""
    hints = get_type_hints(command, include_extras=True)
    groups = {name: hint for name, hint in hints.items() if inspect.isclass(hint) and issubclass(hint, Flags)}
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if name in groups:
            flags = get_type_hints(groups[name], include_extras=True)
            parameters += [keyword(flag, annotation=flags[flag]) for flag in _flag_names(groups[name])]
        else:
            parameters.append(keyword(name, default=parameter.default, annotation=hints[name]))
    if groups:
        parameters.append(keyword("config", annotation=_ConfigFlag))

    @functools.wraps(command)
    def run(**values: Any) -> None:
        sections = _load(values.pop("config")) if groups else {}
        built = {
            name: group(
                configured=sections.get(group.section, {}), **{key: values.pop(key) for key in _flag_names(group)}
            )
            for name, group in groups.items()
        }
        command(**values, **built)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flag_names(group: type[Flags]) -> list[str]:
    return [flag.name for flag in fields(group) if flag.name != "configured"]


def _load(location: str | None) -> dict[str, Any]:
    if location is None:
        return {}
    from qtd_ray.io.storage import read_bytes

    try:
        sections = tomllib.loads(read_bytes(location).decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{location} is not valid TOML: {error}") from error
    known = [group.section for group in Flags.__subclasses__()]
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise ValueError(f"{location}: put {name!r} in one of the sections {', '.join(f'[{s}]' for s in known)}")
    _check_known(sections, known, f"section in {location}")
    return sections


def _check_known(names: Iterable[str], known: Iterable[str], what: str) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise ValueError(f"{name!r} is no {what}: did you mean {nearest!r}? There are {', '.join(known)}")


def _fits(value: Any, hint: Any) -> bool:
    """Whether a TOML value can stand for a setting of this type."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str)
    if isinstance(value, list):
        return bool(arguments) and issubclass(tuple, origin) and all(_fits(item, arguments[0]) for item in value)
    if isinstance(value, dict):
        return bool(arguments) and issubclass(dict, origin) and all(_fits(v, arguments[1]) for v in value.values())
    return type(value) is origin or (type(value) is int and origin is float)
