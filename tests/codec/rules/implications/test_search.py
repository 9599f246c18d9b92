"""The implications that are found, and the dependences that are not taken for one."""

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import fit, ignorant, stored

import qtd_ray
from qtd_ray.codec.rules.base import FOUND_NOTICE

N = 2000


def found(table, **config):
    return sorted(each.text for each in fit(table, **config).describe_rules())


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def staff(rng):
    """The retired, and nobody else, have no salary."""
    status = rng.choice(["working", "retired", "student"], N)
    return {"status": status, "salary": np.where(status == "retired", np.nan, rng.lognormal(10, 0.4, N).round())}


NO_SALARY = ["if salary is null then status = retired", "if status = retired then salary is null"]


def test_empty_exactly_when_another_column_says_so(staff):
    assert found(staff) == NO_SALARY


def test_zero_unless(rng):
    garage = rng.choice(["none", "attached", "detached"], N)
    area = (garage != "none") * (rng.random(N) < 0.8) * rng.integers(100, 900, N)
    assert found({"garage": garage, "area": area}) == ["if garage = none then area = 0"]


def test_columns_that_are_empty_together_each_follow_the_first(rng):
    empty = rng.random(300) < 0.03
    codec = fit({f"x{i}": np.where(empty, np.nan, rng.normal(size=300)) for i in range(8)})
    assert len(codec.layout.exclusions) == 14 and all(0 in each.cells for each in codec.layout.exclusions)
    assert set(ignorant(codec).to_pandas().isna().sum(axis=1)) == {0, 8}


def test_sets_of_values_that_never_meet(rng):
    roles = {"sales": ["rep", "boss"], "lab": ["chemist", "physicist", "boss"], "office": ["clerk", "boss"]}
    unit = rng.choice(list(roles), N)
    drawn = ignorant(fit({"unit": unit, "role": [rng.choice(roles[each]) for each in unit]})).to_pandas()
    assert set(zip(drawn.unit, drawn.role, strict=True)) == {(unit, each) for unit in roles for each in roles[unit]}


def test_short_months(rng):
    days = np.datetime64("2021-01-01") + rng.integers(0, 365, 8000).astype("m8[D]")
    months = days.astype("M8[M]")
    table = {"month": months.astype(int) % 12 + 1, "day": (days - months).astype(int) + 1}
    assert found(table) == ["if month = 2 then day < 29", "if month in (2, 4, 6, 9, 11) then day <= 30"]


def test_a_question_that_is_not_put_below_some_age(rng):
    age = rng.integers(0, 90, N)
    job = pa.array(rng.choice(["a", "b", "c"], N), mask=(age < 17) | (rng.random(N) < 0.3))
    codec = fit({"age": age, "job": job})
    assert [each.text for each in codec.describe_rules()] == ["if age < 17 then job is null"]
    assert ignorant(codec).to_pandas().dropna().age.min() == 17


def test_a_rule_with_exceptions_keeps_their_rate(rng):
    sex = rng.choice(["f", "m"], N)
    role = np.where((sex == "m") & (rng.random(N) < 0.6), "husband", rng.choice(["child", "other"], N))
    role[np.flatnonzero(sex == "f")[:4]] = "husband"
    codec = fit({"role": role, "sex": sex})
    (rule,), (exclusion,) = codec.describe_rules(), codec.layout.exclusions
    assert (rule.text, rule.exceptions) == ("if role = husband then sex = m", 4 / N)
    assert exclusion.lift == pytest.approx(4 / N / np.mean(sex == "f") / np.mean(role == "husband"))


@pytest.mark.parametrize("rows", [30, 300, 5000])
def test_independent_columns_give_no_rule(rng, rows):
    kinds = [
        lambda: rng.normal(size=rows),
        lambda: rng.poisson(rng.uniform(0.1, 9), rows),
        lambda: rng.random(rows) < rng.uniform(0.005, 0.3),
        lambda: rng.zipf(rng.uniform(1.1, 3), rows).astype(str),
        lambda: rng.integers(0, rows // 6, rows).astype(str),
        lambda: np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(size=rows) * (rng.random(rows) < 0.5)),
    ]
    assert not fit({f"x{i}": kinds[i % 6]() for i in range(48)}).rules


@pytest.mark.parametrize("rows", [300, 20_000])
def test_a_strong_but_smooth_dependence_is_no_rule(rng, rows):
    x = rng.normal(size=rows)
    table = {
        "x": x,
        "y": x + rng.normal(5, 0.3, rows),
        "whole": (10 * x + rng.normal(200, 3, rows)).round(),
        "outcome": rng.random(rows) < 1 / (1 + np.exp(6 - 4 * x)),
        "grade": np.array(list("abcde"))[np.digitize(x + rng.logistic(0, 0.5, rows), [-1.5, -0.5, 0.5, 1.5])],
    }
    assert not found(table)


def test_the_empty_corners_of_two_grades_are_no_rule(rng):
    skill = rng.normal(size=20_000)
    assert not found({name: np.digitize(skill + rng.normal(0, 0.45, 20_000), [-1.6, -0.5, 0.5, 1.6]) for name in "ab"})


def test_a_count_that_is_seldom_zero_in_one_group_is_no_rule(rng):
    busy = rng.random(N) < 0.3
    assert not found({"busy": busy, "calls": rng.poisson(1 + 7 * busy)})


def test_a_rare_outcome_that_a_group_happens_to_lack_is_no_rule():
    rates = {"a": 0, "b": 2, "c": 10, "d": 60, "e": 150}
    outcome = np.concatenate([np.arange(400) < each for each in rates.values()])
    assert not found({"group": np.repeat(list(rates), 400), "outcome": outcome})


def test_a_rule_is_found_between_far_columns_of_a_wide_table(staff, rng):
    noise = {f"x{i}": rng.integers(0, 3, N) for i in range(100)}
    assert found({"status": staff["status"], **noise, "salary": staff["salary"]}) == NO_SALARY


def test_no_rule_rests_on_what_is_withheld(staff):
    staff["status"] = np.r_[["SECRET"] * 4, staff["status"][4:]]
    staff["salary"][:4] = 987_654_321
    lone = {
        name: np.where(np.arange(N) < 9, np.nan, np.random.default_rng(i).normal(size=N)) for i, name in enumerate("ab")
    }
    record = stored(fit(staff))
    assert found(staff) and "SECRET" not in record and "987654321" not in record
    assert found(lone) and not found(lone, min_count=10)


def test_what_was_found_can_be_declared_and_is_then_not_found_again(staff):
    rules = fit(staff, rules=NO_SALARY[:1]).describe_rules()
    assert [(each.text, each.declared) for each in rules] == list(zip(NO_SALARY, (True, False), strict=True))


def test_it_yields_to_conditions_and_to_the_rows_of_a_user(staff):
    codec = fit(staff)
    drawn = ignorant(codec, 200, codec.condition({"status": "retired", "salary": {"min": 20_000}}, 200)).to_pandas()
    assert (drawn.status == "retired").all() and (drawn.salary >= 20_000).all()
    rows = pa.table({"status": ["retired", "retired", None], "salary": [25_000.0, None, 25_000.0]})
    assert ignorant(codec, 3, codec.condition(rows, 3))["salary"].equals(rows["salary"])
    filled = ignorant(codec, 3, codec.gaps(rows))
    assert not filled["salary"].null_count and filled["status"][2].as_py() != "retired"


def test_a_later_null_tells_the_sampler_the_earlier_cell(staff):
    codec = fit(staff)
    retired = codec.condition({"status": "retired"}, 1).evidence.cells[0, 0]
    assert codec.condition({"salary": None}, 1).evidence.cells[0, 0] == retired


def test_best_guesses_obey_it_although_the_columns_alone_would_not(rng):
    a, b = np.array([("x", "q"), ("x", "r"), ("y", "p"), ("z", "p"), ("y", "q")])[rng.integers(0, 5, N)].T
    codec = fit({"a": a, "b": b})
    draws = [pa.table({"a": [a], "b": [b]}) for a, b in ["xq", "xr", "yp", "zp"]]
    assert codec.best_guess(draws, ["a", "b"]) in draws


@pytest.mark.parametrize(
    ("config", "left"),
    [
        ({"discover": False}, []),
        ({"ignore": "salary"}, []),
        ({"ignore": NO_SALARY[0].replace(" = ", "=")}, NO_SALARY[1:]),
    ],
)
def test_it_can_be_switched_off(staff, config, left):
    assert found(staff, **config) == left


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("salry", "neither a rule nor a column; did you mean 'salary'"),
        ("if stats = a then salary is null", "no column 'stats'"),
    ],
)
def test_a_mistake_in_what_to_ignore_is_refused(staff, text, message):
    with pytest.raises(ValueError, match=f"cannot ignore .*{message}"):
        fit(staff, ignore=[text])


def test_a_rule_to_ignore_that_no_search_meets_gets_a_notice(staff):
    notices = fit(staff, ignore=[NO_SALARY[0], "if status = retierd then salary is null"]).notices
    assert [each for each in notices if "no effect" in each] == [notices[-1]] and "retierd" in notices[-1]


@pytest.mark.parametrize("method", ["qtd", "gaussian"])
def test_an_untrained_model_keeps_what_was_found_in_every_operation(staff, method):
    table = pa.table(staff | {"pension": staff["status"] == "retired", "student": staff["status"] == "student"})
    model = qtd_ray.fit(table, ignore=["student"], method=method, max_steps=1, seed=0, device="cpu")
    assert FOUND_NOTICE in model.codec.notices and "student" not in str(model.codec.describe_rules())
    gaps = table[:200].drop_columns("pension").set_column(0, "status", pa.nulls(200, pa.string()))
    drawn = model.sample(200, seed=0), model.sample(200, given={"pension": True}, seed=0)
    for rows in *drawn, model.impute(gaps, columns=["status"], best_of=3, seed=0):
        assert np.array_equal(rows["status"].to_numpy() == "retired", np.isnan(rows["salary"].to_numpy()))
