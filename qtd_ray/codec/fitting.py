"""From a table's summary to its columns, its rules and the notices about them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.identifier import Key
from qtd_ray.codec.columns.kinds import choose_kind, fit_column
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.identifiers.recognition import choose_subject
from qtd_ray.codec.limits import check_width, default_bits
from qtd_ray.codec.messages import in_rows
from qtd_ray.codec.rules.base import FitContext, Rule
from qtd_ray.codec.rules.formulas.rule import Formulas
from qtd_ray.codec.rules.kinds import rule_specs
from qtd_ray.codec.rules.tie import Tie
from qtd_ray.codec.stats import TableSummary
from qtd_ray.codec.summary import FitSettings

_MOST_NAMED = 6


def fit_table(table: TableSummary, config: CodecConfig) -> tuple[tuple[Column, ...], tuple[Rule, ...], tuple[str, ...]]:
    """The columns in the order of the schema, the rules in the order in which they apply, and the notices."""
    settings = _settings(table, config)
    declared_first = sorted(rule_specs(config, table.columns), key=lambda spec: not spec.names)
    specs = {spec: table.rules[spec] for spec in declared_first}
    context = FitContext(table.columns, settings, table.sample, config.ignore)
    fitted = {each.name: each for spec, measured in specs.items() for each in spec.fit_columns(measured, context)}
    context.columns = {name: fitted.get(name) or fit_column(each, settings) for name, each in table.columns.items()}
    notices = [*_subject_notices(table, settings), *_column_notices(context.columns.values(), table, settings)]
    rules = []
    for spec, measured in specs.items():
        for rule in spec.fit(measured, context):
            rules.append(rule)
            context.claimed.update(rule.claimed)
            context.replaced.update(rule.replaced)
            notices += rule.notices(measured, settings)
    return tuple(context.columns.values()), _in_turn(rules), (*notices, *context.notices())


def find_subject(table: TableSummary, config: CodecConfig) -> str | None:
    """The column by which the table should be counted, if a person has several rows."""
    settings, summaries = _settings(table, config), table.columns.values()
    keys = [each for each in summaries if each.present and issubclass(choose_kind(each, settings), Key)]
    return choose_subject([each for each in keys if _may_be_key(each.name, table, config)], config.min_count)


def _may_be_key(name: str, table: TableSummary, config: CodecConfig) -> bool:
    """Whether the declared rules allow it. One such as ``seen(...)`` declares its columns to be of another kind."""
    try:
        for spec in rule_specs(config, table.columns):
            spec.check(table.schema, {name: Key})
    except ValueError:
        return False
    return True


def _in_turn(rules: list[Rule]) -> tuple[Rule, ...]:
    """Formulas come after all that may move their operands, and before the ties that copy what they derive."""
    derived = {name for rule in rules if isinstance(rule, Formulas) for name in rule.targets}

    def turn(rule: Rule) -> int:
        return 2 if isinstance(rule, Tie) and derived & set(rule.names) else isinstance(rule, Formulas)

    return tuple(sorted(rules, key=turn))


def _settings(table: TableSummary, config: CodecConfig) -> FitSettings:
    if table.rows < (least := max(10, 2 * config.min_count)):
        rows = f"only {table.rows} rows" if table.rows > 1 else "only one row" if table.rows else "no rows"
        raise ValueError(f"the table has {rows}; it takes at least {least} to learn from")
    if table.subjects is not None and table.subjects < least:
        raise ValueError(
            f"the subject {config.subject!r} has only {table.subjects} values, and it takes at least {least} to hide "
            "one among others; name another, or lower min_count"
        )
    check_width(width := sum(summary.width for summary in table.columns.values()))
    bits = config.bits or default_bits(table.rows, width)
    return FitSettings(config.kinds, config.min_count, bits, config.grid, config.half_width, config.named_subject)


def _subject_notices(table: TableSummary, settings: FitSettings) -> Iterator[str]:
    if settings.subject:
        yield (
            f"The rows belong to {table.subjects:,} subjects, by {settings.subject}, so what is rare or extreme is "
            "counted in subjects (--subject NAME picks another column, and --no-subject none)."
        )


def _column_notices(columns: Iterable[Column], table: TableSummary, settings: FitSettings) -> Iterator[str]:
    """One line for each finding, however many columns share it."""
    findings = defaultdict(list)
    for column in columns:
        for finding, rows in column.notices(table.columns[column.name], settings):
            findings[finding].append(f"{column.name} ({in_rows(rows)})" if rows else column.name)
    for finding, names in findings.items():
        most = len(names) if finding == Key.notice else _MOST_NAMED  # No column is replaced in silence.
        more = f" and {len(names) - most:,} more" if len(names) > most else ""
        yield f"{finding}: {', '.join(names[:most])}{more}."
