"""Every kind of column is compared sensibly, and nothing rare gets into the report."""

import json
from collections import Counter
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reports import grades

from qtd_ray.codec.columns.categorical import PLACEHOLDER
from qtd_ray.codec.config import CodecConfig
from qtd_ray.report import compare
from qtd_ray.report.axes import Axis

ROWS = 600


def messy(seed):
    rng = np.random.default_rng(seed)
    days = np.busday_offset("2021-01-04", rng.integers(500, size=ROWS))
    hours = rng.integers(9, 17, ROWS).astype("m8[h]")
    directions = np.random.default_rng(0).normal(size=(3, 40))
    embedding = rng.normal(size=(ROWS, 3)) @ directions + rng.normal(size=(ROWS, 40))
    return pa.table(
        {
            "id": np.arange(ROWS) + seed * ROWS,
            "email": [f"user{seed}.{k}@example.com" if k % 10 else None for k in range(ROWS)],
            "note": [f"one-off {seed} {k}" if rng.random() < 0.1 else "none" for k in range(ROWS)],
            "day": days,
            "seen": pa.array((days + hours - np.timedelta64(9, "h")).astype("M8[s]"), pa.timestamp("s", "Asia/Tokyo")),
            "price": [Decimal(int(cents)).scaleb(-2) for cents in rng.integers(100, 9999, ROWS)],
            "gain": np.where(rng.random(ROWS) < 0.8, 0, rng.lognormal(5, 2, ROWS)),
            "flag": pa.array(rng.random(ROWS) < 0.3, mask=rng.random(ROWS) < 0.2),
            "wild": rng.choice([np.inf, -np.inf, np.nan, 1e300, 1.0, 2.5], ROWS),
            "size": pa.array(rng.choice(["S", "M"], ROWS)).dictionary_encode(),
            "constant": np.full(ROWS, 7),
            "empty": pa.nulls(ROWS, pa.float64()),
            "point": pa.FixedSizeListArray.from_arrays(rng.normal(size=2 * ROWS), 2),
            "embedding": pa.FixedSizeListArray.from_arrays(embedding.ravel().astype(np.float32), 40),
        }
    )


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def cards(report):
    return {column["name"]: column for column in report.figures["columns"]}


@pytest.fixture(scope="module")
def faithful():
    fresh = messy(1)
    notes = [note if note == "none" else PLACEHOLDER for note in fresh["note"].to_pylist()]
    return compare(messy(0), with_column(fresh, "note", notes), holdout=messy(2))


def test_fresh_keys_and_placeholders_do_not_give_synthetic_rows_away(faithful):
    assert faithful.scores["auc"] == pytest.approx(0.5, abs=0.06)
    assert faithful.grade == "good"
    keys = faithful.figures["keys"]
    assert [(key["name"], key["distinct"], key["reused"]) for key in keys] == [("id", 1, 0), ("email", 1, 0)]
    assert cards(faithful)["email · nulls"]["bars"][-1]["synthetic"] == 0.1


def test_real_names_in_new_rows_are_flagged(people):
    names = pa.array([f"Person {k}" for k in range(ROWS)])
    report = compare(people(ROWS, 0).append_column("name", names), people(ROWS, 1).append_column("name", names))
    assert (report.scores["copies"], report.figures["rare_text"]["synthetic"], report.grade) == (0, 1, "poor")


def test_every_chart_accounts_for_every_row(faithful):
    for name, card in cards(faithful).items():
        for table in ("real", "synthetic"):
            shares = [bar[table] for bar in card["bars"]] + (card["histogram"] or {table: []})[table]
            assert sum(shares) == pytest.approx(1, abs=1e-4), name


def test_dates_are_shown_by_the_local_calendar(faithful):
    shown = cards(faithful)
    assert [bar["label"][:2] for bar in shown["seen · weekday"]["bars"]] == ["Mo", "Tu", "We", "Th", "Fr"]
    assert all(9 <= float(text) <= 16 for _, text in shown["seen · hour"]["histogram"]["ticks"])
    assert all(text.startswith(("2021", "2022")) for _, text in shown["day"]["histogram"]["ticks"])
    assert "day · hour" not in shown


def test_a_spike_gets_its_own_bar_and_a_long_tail_a_log_scale(faithful):
    gain = cards(faithful)["gain"]
    assert (gain["bars"][0]["label"], gain["bars"][0]["real"]) == ("0", pytest.approx(0.8, abs=0.05))
    assert gain["histogram"]["log"]


def test_vectors_with_independent_entries_are_detected():
    real = messy(0).select(["embedding"])
    entries = np.random.default_rng(0).permuted(np.stack(real["embedding"].to_numpy()), axis=0)
    shuffled = pa.table({"embedding": pa.FixedSizeListArray.from_arrays(entries.ravel(), 40)})
    assert compare(real, shuffled).scores["auc"] > 0.9


def test_lost_nulls_are_detected(people):
    fresh = people(ROWS, 1)
    report = compare(people(ROWS, 0), with_column(fresh, "rent", fresh["rent"].fill_null(9000).to_numpy()))
    assert report.scores["auc"] > 0.6
    assert cards(report)["rent"]["bars"][-1]["synthetic"] == 0


def test_kinds_can_be_overridden(people):
    report = compare(people(ROWS, 0), people(ROWS, 1), codec=CodecConfig(columns={"age": "category"}))
    assert cards(report)["age"]["histogram"] is None


def test_rare_text_and_extreme_numbers_reach_neither_page_nor_json(people):
    def report_on(secret, salary):
        table = people(ROWS, 0)
        jobs, incomes = table["job"].to_pylist(), table["income"].to_pylist()
        jobs[:39] = [f"{secret}{k}" for k in range(30)] + [secret] * 4 + ["astronaut"] * 5
        incomes[0] = salary
        table = with_column(with_column(table, "job", jobs), "income", incomes)
        return compare(table, table, holdout=people(ROWS, 1), target="income")  # a copier has the secrets too

    report = report_on("Zebulon", 987_654_321.0)
    for text in (report.html(), json.dumps(report.figures)):
        assert "astronaut" in text
        assert "Zebulon" not in text
        assert "98765" not in text
    # Nor can they be worked out from a chart: other secrets give the same ones.
    other = report_on("Quentin", 5e6)
    assert [other.figures[part] for part in ("columns", "pairs")] == [
        report.figures[part] for part in ("columns", "pairs")
    ]
    assert report.figures["rare_text"]["synthetic"] == pytest.approx(34 / ROWS, abs=1e-6)
    assert grades(report)["Rare text"] != "good"


def test_pair_plots_show_no_bin_of_few_rows(people):
    pairs = compare(people(ROWS, 0), people(2 * ROWS, 1)).figures["pairs"]
    counts = ROWS * np.concatenate([np.ravel(plot["real"]) for plot in pairs["strongest"] + pairs["most_changed"]])
    assert counts[counts > 0].min().round() >= 5


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=11, max_size=40))
def test_an_axis_spans_the_body_and_ignores_the_extremes(values):
    values = np.sort(values)
    axis = Axis.over(values, bins=20, hidden=5)
    assert axis == Axis.over(values.clip(values[5], values[-6]), bins=20, hidden=5)
    assert 1 <= axis.count <= 22
    assert (np.diff(axis.bins(values)) >= 0).all()
    assert all(0 <= at <= 1 for at, _ in axis.ticks(dated=False))


def test_an_axis_of_one_wide_bin_has_ticks():
    assert Axis(-0.5, 2.0, 1).ticks(dated=False) == [(0.25, "0")]


def test_a_category_with_levels_near_the_threshold_does_not_skew_detection():
    """Fresh rows have more values that are rare in the training rows than those rows do themselves."""
    rng = np.random.default_rng(0)
    real, fresh, holdout = (pa.table({"town": [f"town {k}" for k in rng.integers(600, size=3000)]}) for _ in range(3))
    counts = Counter(real["town"].to_pylist())
    withheld = pa.table({"town": [town if counts[town] >= 5 else PLACEHOLDER for town in real["town"].to_pylist()]})
    for report in (compare(real, fresh), compare(real, withheld, holdout=holdout)):
        assert report.scores["auc"] == pytest.approx(0.5, abs=0.03)
        assert report.scores["floor_auc"] == pytest.approx(0.5, abs=0.03)


def test_dates_and_times_in_digits_are_compared_by_the_calendar():
    def table(seed, days):
        rng = np.random.default_rng(seed)
        texts = [
            each.strftime("%m%d%Y") for each in days(np.datetime64("2021-01-04"), rng.integers(500, size=ROWS)).tolist()
        ]
        times = 100 * rng.integers(24, size=ROWS) + rng.integers(60, size=ROWS)
        return pa.table({"day": texts, "at": np.where(np.arange(ROWS) % 9, times, 9999)})

    report = compare(table(0, np.busday_offset), table(1, partial(np.busday_offset, weekmask="1111111")))
    weekend = [bar for bar in cards(report)["day · weekday"]["bars"] if bar["real"] == 0]
    assert sum(bar["synthetic"] for bar in weekend) == pytest.approx(2 / 7, abs=0.05)
    assert cards(report)["at"]["bars"][-1]["real"] == pytest.approx(1 / 9, abs=0.01)
