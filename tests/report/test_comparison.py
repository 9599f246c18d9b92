import json

import numpy as np
import pyarrow as pa
import pytest
from reports import faults, grades, replaced

from qtd_ray.io import write_table
from qtd_ray.report import compare, fidelity, inputs, score
from qtd_ray.report.page import check_page


@pytest.fixture(scope="module")
def real(people):
    return people(2000, 0)


@pytest.fixture(scope="module")
def holdout(people):
    return people(1000, 1)


def test_fresh_real_rows_pass_every_check(people, real, holdout):
    report = compare(real, people(2000, 2), holdout=holdout, target="owner")
    assert set(grades(report).values()) == {"good"}
    assert report.grade == "good"
    assert report.scores["auc"] == pytest.approx(0.5, abs=0.05)
    assert report.scores["utility_real"] > 0.8
    assert {column["grade"] for column in report.figures["columns"]} == {"good"}


def test_a_copier_is_flagged_however_faithful(real, holdout):
    report = compare(real, real, holdout=holdout)
    assert (report.scores["shape"], report.scores["copies"], report.scores["memorised"]) == (0, 1, 1)
    assert grades(report)["Copies"] == grades(report)["Memorisation"] == report.grade == "poor"
    assert report.headline.startswith("The synthetic table repeats real data")


def test_a_copier_that_adds_noise_is_caught_with_or_without_a_holdout(real, holdout):
    noise = np.random.default_rng(0).normal(1, 0.002, len(real))
    disguised = replaced(real, income=real["income"].to_numpy() * noise)
    assert grades(compare(real, disguised, holdout=holdout))["Memorisation"] == "poor"
    blind = compare(real, disguised)
    assert (grades(blind)["Copies"], grades(blind)["Memorisation"], blind.grade) == ("good", "unknown", "poor")
    assert "memorised" not in blind.scores
    assert "cannot be judged without a holdout" in blind.html()


def test_fresh_keys_do_not_hide_copies(real):
    report = compare(replaced(real, id=np.arange(2000)), replaced(real, id=np.arange(2000, 4000)))
    assert report.scores["copies"] == 1
    assert grades(report)["Copies"] == "poor"


def test_independent_columns_are_flagged_though_each_is_perfect(real, holdout):
    rng = np.random.default_rng(0)
    shuffled = pa.table({name: real[name].take(rng.permutation(len(real))) for name in real.column_names})
    report = compare(real, shuffled, holdout=holdout, target="income")
    assert faults(report) == dict.fromkeys(
        ["Rules", "Effects", "Pairs", "Predictability", "Detection", "Utility"], "poor"
    )
    strongest = report.figures["pairs"]["strongest"][0]["association"]
    assert strongest["real"] > 0.8 > 0.1 > abs(strongest["synthetic"])


def test_rows_that_real_data_repeats_anyway_are_not_held_against_it(people):
    real, fresh, holdout = (people(1000, seed).select(["job", "owner"]) for seed in range(3))
    report = compare(real, fresh, holdout=holdout)
    assert report.scores["copies"] > 0.99
    assert report.grade == "good"


def test_a_holdout_from_another_law_is_pointed_out(people, real, holdout):
    later = replaced(holdout, income=holdout["income"].to_numpy() * 1.5)
    assert "Choose its rows at random" in compare(real, people(500, 2), holdout=later).figures["notes"][0]


def test_one_lost_column_does_not_hide_in_the_mean():
    def draw(seed):
        return pa.table({f"x{j}": row for j, row in enumerate(np.random.default_rng(seed).normal(size=(30, 300)))})

    report = compare(draw(0), replaced(draw(1), x7=pa.nulls(300, pa.float64())))
    assert [column["name"] for column in report.figures["columns"] if column["grade"] == "poor"] == ["x7"]
    assert grades(report)["Columns"] == "poor"


def test_too_few_rows_earn_no_pass(people):
    assert grades(compare(people(30, 0), people(30, 1)))["Detection"] == "unknown"


def test_files_and_tables_give_the_same_scores(people, real, tmp_path):
    real, fresh = (replaced(table, zip=np.resize(["02116", "10001"], 300)) for table in (real[:300], people(300, 2)))
    write_table(real, tmp_path / "real.parquet")
    write_table(fresh.select(fresh.column_names[::-1]), tmp_path / "synthetic.csv")
    assert score(tmp_path / "real.parquet", tmp_path / "synthetic.csv") == compare(real, fresh).scores


def test_one_column_has_no_pairs(people):
    report = compare(people(300, 0).select(["income"]), people(300, 1))
    assert "trend" not in report.scores
    assert 'id="pairs"' not in report.html()


def test_a_table_too_large_to_keep_is_sampled_and_says_so(real, monkeypatch):
    monkeypatch.setattr(inputs, "MOST_BYTES", real.nbytes * 2 // 3)
    report = compare(real, real)
    assert report.figures["rows"]["real"] == len(real)
    assert report.scores["copies"] == pytest.approx(0.5, abs=0.06)
    assert "up to 2 times" in report.figures["notes"][0]


def test_a_many_class_target_that_lost_its_classes_scores_chance(people, real):
    report = compare(real[:600], replaced(people(600, 2), job=["clerk"] * 600), target="job")
    assert report.scores["utility"] == 0.5
    assert report.scores["utility_real"] > 0.8


def test_bad_input_is_refused_by_name(real):
    with pytest.raises(ValueError, match="no column 'incme'; did you mean 'income'"):
        compare(real, real, target="incme")
    with pytest.raises(ValueError, match="synthetic table has no column 'job'"):
        compare(real, real.drop_columns("job"))
    with pytest.raises(ValueError, match="holdout table has 3 rows"):
        compare(real, real, holdout=real[:3])
    with pytest.raises(ValueError, match="'age'"):
        compare(real, replaced(real, age=["old"] * len(real)))
    keyed = replaced(real, id=np.arange(len(real)))
    with pytest.raises(ValueError, match="cannot predict 'id'"):
        compare(keyed, keyed, target="id")
    with pytest.raises(ValueError, match="every column is a key"):
        compare(keyed.select(["id"]), keyed)


def test_saving_writes_the_page_and_its_figures(people, tmp_path):
    report = compare(people(100, 0), people(100, 1))
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == report.html()
    assert json.loads((tmp_path / "report.json").read_text()) == report.figures
    with pytest.raises(ValueError, match=r"in \.html"):
        report.save(tmp_path / "real.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "report.json"]
    check_page(tmp_path / "report.html")  # Both are known for a report's, and may be replaced.
    (tmp_path / "report.json").write_text("[1]")
    with pytest.raises(FileExistsError, match=r"report\.json is in the way"):
        report.save(tmp_path / "report.html")


def test_pairs_of_a_very_wide_table_are_sampled_and_it_says_so(people, monkeypatch):
    monkeypatch.setattr(fidelity, "MOST_PAIRED", 3)
    figures = compare(people(200, 0), people(200, 1)).figures
    assert (len(figures["columns"]), len(figures["pairs"]["names"])) == (5, 3)
    assert figures["notes"][0] == "Pairs are formed among 3 columns chosen at random."
