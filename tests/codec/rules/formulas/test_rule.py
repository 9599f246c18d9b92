"""Formulas, declared and found: what is derived, and what conditions on it do."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, distance, fit, ignorant, stored

from qtd_ray.bits import FREE
from qtd_ray.codec.rejection import complying
from qtd_ray.codec.rules.formulas.expression import parse, write

N = 3000


def column(table, name):
    return table[name].to_numpy()


def bits(codec, name):
    return next(each.bits for each in codec.describe() if each.name == name)


def adds_up(table):
    price, quantity, total = (column(table, name) for name in ("price", "quantity", "total"))
    return np.abs(price * quantity - total) < 0.005


def order_lines(rows, seed=0):
    rng = np.random.default_rng(seed)
    bulk = rng.random(rows) < 0.3
    price, quantity = rng.lognormal(3 - bulk, 0.6).round(2), 1 + rng.poisson(1 + 6 * bulk)
    return pa.table({"bulk": bulk, "price": price, "quantity": quantity, "total": (price * quantity).round(2)})


@pytest.fixture(scope="module")
def lines():
    return order_lines(N)


@pytest.fixture(scope="module")
def codec(lines):
    return fit(lines)


def conditioned(codec, table, given, rows=2000):
    """Rows from a model that has the table's cells as its law, and how many it drew for each."""
    rng, pool, drawn = np.random.default_rng(0), codec.encode(table), []

    def draw(evidence):
        cells, drawn[:] = np.empty_like(evidence.cells), [*drawn, len(evidence)]
        keys = np.hstack([evidence.cells, *evidence.weights.values()])
        _, firsts, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        for i, row in enumerate(firsts):
            chance = 1e-9 ** ((pool != evidence.cells[row]) & (evidence.cells[row] != FREE)).sum(1)
            for j, weights in evidence.weights.items():
                chance *= weights[row, pool[:, j]] + 1e-9
            cells[group == i] = pool[rng.choice(len(pool), np.sum(group == i), p=chance / chance.sum())]
        return np.where(evidence.cells == FREE, cells, evidence.cells)

    conditions = codec.condition(given, rows)
    cells = complying(codec.decoder, conditions, draw(conditions.evidence), draw, rng, isinstance(given, dict))
    return codec.decode(cells, rng, conditions=conditions), sum(drawn) / rows


@pytest.mark.parametrize(
    "text", ["a + b * (c - 1.5) / 2", "`a-b` ^ 2 - (c - d)", "log(unit price + 1)", "a / (b * c)", "-1 * `2020`"]
)
def test_an_expression_is_written_as_it_is_read(text):
    assert write(parse(text)) == text


def test_a_derived_column_takes_no_bits_and_keeps_its_step_range_and_law(lines, codec):
    assert bits(codec, "total") == 0
    assert distance(column(again(lines), "total"), column(lines, "total")) < 0.02
    drawn = ignorant(codec)
    total, kept = column(drawn, "total"), codec.describe()[-1]
    assert adds_up(drawn).all() and np.array_equal(total.round(2), total)
    assert kept.min <= total.min() and total.max() <= kept.max


def test_a_negative_column_keeps_its_step():
    a, b = np.random.default_rng(0).normal(0, 50, (2, N)).round(2)
    mean = column(again({"a": a, "b": b, "mean": ((a + b) / 2).round(1)}), "mean")
    assert np.array_equal(mean.round(1), mean)


def test_parts_that_add_to_100_stay_positive():
    parts = np.random.default_rng(0).multinomial(1000, np.random.default_rng(1).dirichlet([1, 2, 3, 4], N)) / 10
    drawn = np.array(ignorant(fit(dict(zip("abcd", parts.T, strict=True)), rules=["a + b + c + d = 100"])).columns)
    assert np.allclose(drawn.sum(0), 100) and drawn.min() >= 0


@pytest.mark.parametrize("rules", [[], ["days = end - start"], ["days = end - start", "start <= end"]], ids=str)
def test_a_short_stay_is_not_the_difference_of_two_blurred_dates(rules):
    rng = np.random.default_rng(0)
    start, days = np.datetime64("2015-01-01") + rng.integers(0, 3000, N).astype("m8[D]"), rng.geometric(0.2, N)
    drawn = again({"start": start, "end": start + days.astype("m8[D]"), "days": days}, rules=rules)
    assert np.array_equal((column(drawn, "end") - column(drawn, "start")).astype(int), column(drawn, "days"))
    assert distance(column(drawn, "days"), days) < 0.02


def test_a_ratio_of_close_numbers_keeps_its_cells_and_so_its_law():
    rng = np.random.default_rng(0)
    people = rng.lognormal(9, 1, N).astype(int)
    counted = rng.binomial(people, rng.beta(60, 2, N))
    drawn = again({"people": people, "counted": counted, "share": counted / people})
    assert np.allclose(column(drawn, "counted") / column(drawn, "people"), column(drawn, "share"), rtol=1e-9)
    assert distance(column(drawn, "share"), counted / people) < 0.02 > distance(column(drawn, "people"), people)


def test_values_that_recur_come_out_with_their_own_digits():
    price = np.random.default_rng(0).geometric(0.02, N) / 10
    logs = np.log(price).astype(np.float32).astype(float)
    assert np.isin(column(again({"price": price, "log": logs}), "log"), logs).mean() > 0.9


def test_decimals_and_timestamps_are_derived_exactly():
    rng = np.random.default_rng(0)
    net, tax = ([Decimal(int(x)) / 100 for x in rng.integers(100, 10**6, 500)] for _ in range(2))
    start, took = rng.integers(10**9, 2 * 10**9, 500).astype("M8[s]"), rng.integers(1, 9000, 500).astype("m8[s]")
    table = {"net": net, "tax": tax, "gross": np.add(net, tax).tolist(), "start": start.astype("M8[ns]"), "took": took}
    drawn = again(table | {"end": (start + took).astype("M8[ns]")})
    assert (column(drawn, "net") + column(drawn, "tax") == column(drawn, "gross")).all()
    assert (column(drawn, "start") + column(drawn, "took") == column(drawn, "end")).all()


def test_a_chain_holds_under_a_condition_on_its_last_column(lines):
    shipping = np.random.default_rng(1).lognormal(1.5, 0.4, N).round(2)
    table = lines.append_column("shipping", [shipping]).append_column(
        "due", [(column(lines, "total") + shipping).round(2)]
    )
    codec = fit(table)
    for due in 77.7, {"min": 150}, [20.0, 30.5]:
        drawn = ignorant(codec, 500, codec.condition({"due": due}, 500))
        assert adds_up(drawn).all()
        assert np.allclose(column(drawn, "total") + column(drawn, "shipping"), column(drawn, "due"))


def test_exceptions_keep_their_rates_and_their_kinds(lines):
    kind, total = np.random.default_rng(1).choice(4, N, p=[0.88, 0.03, 0.04, 0.05]), column(lines, "total")
    table = lines.set_column(3, "total", [np.choose(kind, [total, (total + 5).round(2), 0, np.nan])])
    assert fit(table).describe_rules()[0].exceptions == pytest.approx(np.mean((kind == 1) | (kind == 2)), abs=0.001)
    drawn = again(table)
    new, product = column(drawn, "total"), column(drawn, "price") * column(drawn, "quantity")
    rates = [np.mean(each) for each in (adds_up(drawn), np.isclose(new - product, 5), new == 0, np.isnan(new))]
    assert rates == pytest.approx(np.bincount(kind) / N, abs=0.002)


@pytest.mark.parametrize("count", [4, 6, 9, 12])
def test_a_few_exceptions_keep_their_rate_and_none_of_their_values(count):
    lines, errors = order_lines(300), np.zeros(300)
    errors[:count] = np.random.default_rng(0).lognormal(1, 1, count).round(2) * (-1) ** np.arange(count)
    table = lines.set_column(3, "total", [(column(lines, "total") + errors).round(2)])
    assert np.mean(~adds_up(again(table, copies=10))) == pytest.approx(count / 300 * (count >= 5), abs=0.001)
    residual = fit(table).rules[-1].steps[0].exceptions.residual
    assert not residual or errors.min() < residual.bounds[0] <= residual.bounds[1] < errors.max()


def test_a_declared_formula_has_no_exceptions_but_a_notice(lines):
    table = lines.set_column(3, "total", [column(lines, "total") + (np.arange(N) < 90)])
    assert adds_up(again(table, rules=["total = price * quantity"])).all()
    notices = fit(table, rules=["total = price * quantity"]).notices
    assert "The rule total = price * quantity is broken by 3% of the training table." in notices


@pytest.fixture(scope="module")
def gappy(lines):
    missing = np.random.default_rng(1).random((2, N)) < [[0.03], [0.06]]
    nulls = {"price": missing[0], "quantity": missing[1], "total": missing.any(0)}
    return pa.table({name: pa.array(column(lines, name), mask=mask) for name, mask in nulls.items()})


def test_it_is_null_where_an_operand_is_and_null_can_be_given(gappy):
    codec = fit(gappy)
    for drawn in ignorant(codec), ignorant(codec, 1000, codec.condition({"total": None}, 1000)):
        assert np.array_equal(
            np.isnan(column(drawn, "total")), np.isnan(column(drawn, "price") * column(drawn, "quantity"))
        )
    assert drawn["total"].null_count == 1000 and 250 < drawn["price"].null_count < 450
    assert adds_up(ignorant(codec, 1000, codec.condition({"total": {"min": 10}}, 1000))).all()


@pytest.mark.parametrize("filled", [["total"], ["price", "quantity", "total"]], ids=str)
def test_imputation_never_leaves_it_null(gappy, filled):
    codec = fit(gappy)
    drawn = ignorant(codec, N, codec.gaps(gappy, filled))
    assert not drawn["total"].null_count and (adds_up(drawn).all() or filled == ["total"])


@pytest.mark.parametrize(
    ("given", "low", "high"),
    [({"min": 100}, 100, np.inf), ({"max": 20}, 0, 20), ({"min": 40, "max": 70}, 40, 70), (60.0, 55, 65)],
    ids=str,
)
def test_rows_under_a_condition_are_like_free_rows_that_meet_it(lines, codec, given, low, high):
    drawn, _ = conditioned(codec, lines, {"total": given})
    total, free = column(drawn, "total"), again(lines, copies=5)
    meeting = free.filter((column(free, "total") >= low) & (column(free, "total") <= high))
    assert adds_up(drawn).all() and low <= total.min() and total.max() <= high
    if isinstance(given, dict):
        assert all(distance(column(drawn, name), column(meeting, name)) < 0.08 for name in lines.column_names)
    else:  # Only some quantities divide the total, and each still goes with its own kind of order.
        assert set(total) == {60} and column(drawn, "bulk")[column(drawn, "quantity") >= 6].mean() > 0.8


def test_evidence_on_the_operands_makes_a_rare_condition_cheap():
    rng = np.random.default_rng(0)
    net, shipping = rng.lognormal(4, 0.7, N).round(2), rng.lognormal(1.5, 0.4, N).round(2)
    table = pa.table({"net": net, "shipping": shipping, "total": (net + shipping).round(2)})
    assert conditioned(fit(table), table, {"total": {"min": np.quantile(net + shipping, 0.98)}})[1] < 2


def test_partial_rows_come_back_as_given_and_add_up(lines, codec):
    given = order_lines(200, seed=1).select(["total"])
    drawn, _ = conditioned(codec, lines, given, 200)
    assert drawn["total"].equals(given["total"]) and adds_up(drawn).all()


@pytest.mark.parametrize("name", ["price", "quantity", "total"])
def test_one_gap_is_solved_for_even_beyond_the_training_range(codec, name):
    real = pa.concat_tables(
        [order_lines(500, seed=1), pa.table([[True], [900.0], [70], [63000.0]], codec.schema.names)]
    )
    gaps = real.set_column(real.column_names.index(name), name, pa.nulls(len(real), real[name].type))
    assert ignorant(codec, len(real), codec.gaps(gaps))[name].equals(real[name])


def test_one_round_value_at_the_top_does_not_blur_what_is_solved_for():
    rng = np.random.default_rng(0)
    low, rise = rng.integers(0, 800, (2, N)) / [[10], [40]]
    low[:9], rise[:9] = 80, 20
    real = pa.table({"low": low, "rise": rise.round(1), "high": (low + rise.round(1)).round(1).clip(max=100)})
    codec = fit(real)
    assert ignorant(codec, N, codec.gaps(real.set_column(0, "low", pa.nulls(N))))["low"].equals(real["low"])


def test_an_operand_is_solved_for_where_the_formula_is_defined():
    x = np.random.default_rng(0).normal(0, 10, N)
    codec = fit({"x": x, "y": np.log(np.where(x > 0, x, np.nan))}, rules=["y = log(x)"])
    assert np.allclose(column(ignorant(codec, 50, codec.condition({"y": 1.5}, 50)), "x"), np.exp(1.5))


def test_real_rows_that_break_a_found_formula_are_kept_and_unlikely(lines, codec):
    wrong = lines[:50].set_column(3, "total", [column(lines[:50], "total") + 1])
    assert ignorant(codec, 50, codec.condition(wrong, 50)).equals(wrong)
    assert codec.locate(wrong)[1] == pytest.approx(codec.locate(lines[:50])[1] + 20)
    with pytest.raises(ValueError, match="some partial rows leave no way to obey the rule total = price \\* quantity"):
        fit(lines, rules=["total = price * quantity"]).condition(wrong, 50)


UNSOLVABLE = [
    {"total": {"min": 200}, "quantity": 1, "price": {"max": 20}},
    {"total": 60.0, "quantity": 1, "price": 9.0},
]


@pytest.mark.parametrize("given", [*UNSOLVABLE, {"total": 100.01, "quantity": 3}], ids=str)
def test_conditions_without_a_solution_are_refused_if_it_was_declared(lines, given):
    with pytest.raises(ValueError, match="the conditions leave no way to obey the rule total = price \\* quantity"):
        fit(lines, rules=["total = price * quantity"]).condition(given, 10)


@pytest.mark.parametrize("given", UNSOLVABLE, ids=str)
def test_a_found_formula_yields_to_conditions_without_a_solution(lines, codec, given):
    drawn, _ = conditioned(codec, lines, given, 50)
    for name, wanted in given.items():
        ends = wanted if isinstance(wanted, dict) else {"min": wanted, "max": wanted}
        assert ends.get("min", 0) <= column(drawn, name).min() <= column(drawn, name).max() <= ends.get("max", np.inf)


def test_a_found_formula_yields_to_a_value_that_only_rounding_rules_out(codec):
    drawn = ignorant(codec, 10, codec.condition({"total": 100.01, "quantity": 3}, 10))
    assert set(column(drawn, "total")) == {100.01} and set(column(drawn, "price")) == {33.34}


def test_solving_for_an_operand_or_guessing_it_keeps_its_declared_order():
    rng = np.random.default_rng(0)
    low, high, extra = *np.sort(rng.integers(0, 1000, (2, N)), axis=0), rng.integers(0, 30, N)
    codec = fit({"low": low, "high": high, "extra": extra, "sum": low + extra}, rules=["low <= high"])
    drawn = ignorant(codec, 1000, codec.condition({"sum": 500}, 1000))
    assert (column(drawn, "low") <= column(drawn, "high")).all()
    assert (column(drawn, "low") + column(drawn, "extra") == 500).all()
    guessed = codec.best_guess([ignorant(codec, 3000)[k::3] for k in range(3)], codec.schema.names)
    assert (column(guessed, "low") <= column(guessed, "high")).all()
    assert np.array_equal(column(guessed, "low") + column(guessed, "extra"), column(guessed, "sum"))


def test_a_threshold_follows_an_operand_that_is_solved_for(lines):
    codec = fit(lines.append_column("dear", [column(lines, "price") >= 20]))
    drawn = ignorant(codec, 1000, codec.condition({"total": 60.0}, 1000))
    assert adds_up(drawn).all() and np.array_equal(column(drawn, "dear"), column(drawn, "price") >= 20)


@pytest.mark.parametrize("given", [{}, {"tier": "large"}, {"total": 60.0}], ids=str)
def test_thresholds_on_a_derived_column_hold(lines, given):
    def tier(table):
        return np.array(["small", "medium", "large"])[np.digitize(column(table, "total"), [25, 100])]

    codec = fit(lines.append_column("tier", [tier(lines)]))
    drawn = ignorant(codec, 1000, codec.condition(given, 1000))
    assert adds_up(drawn).all() and np.mean(column(drawn, "tier") == tier(drawn)) > 0.995


def test_a_tie_copies_a_derived_column(lines):
    rng, total = np.random.default_rng(1), column(lines, "total")
    drawn = again(lines.append_column("paid", [np.where(rng.random(N) < 0.6, total, rng.permutation(total))]))
    assert adds_up(drawn).all() and np.mean(column(drawn, "paid") == column(drawn, "total")) > 0.57


def test_a_curve_stores_no_single_value_and_takes_real_pairs_as_conditions():
    x = np.random.default_rng(0).lognormal(0, 1, 500)
    table = pa.table({"x": x, "y": np.arctan(x) + np.cbrt(x)})
    codec = fit(table)
    assert [each.text for each in codec.describe_rules()] == ["y = monotone(x)"]
    drawn = ignorant(codec)
    assert np.median(np.abs(np.arctan(column(drawn, "x")) + np.cbrt(column(drawn, "x")) - column(drawn, "y"))) < 0.002
    assert not {*map(float, re.findall(r"\d+\.\d{8,}", stored(codec)))} & {*x, *column(table, "y")}
    codec.condition(table.to_pylist()[0], 1)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["total = price *"], "cannot read the rule"),
        (["total = total + price"], "cannot read the rule"),
        (["total = 2 * monotone(price)"], "cannot read the rule"),
        (["total = prise * quantity"], "no column 'prise'; did you mean 'price'"),
        (["total = price * bulk"], "'bulk' is in a formula, so it must be a number"),
        (["total = log(0 - price)"], "gives no value in any row"),
        (["total = price * quantity", "price <= total"], "cannot derive 'total', which another rule needs"),
    ],
)
def test_a_bad_formula_is_refused(lines, rules, message):
    with pytest.raises(ValueError, match=message):
        fit(lines, rules=rules)
