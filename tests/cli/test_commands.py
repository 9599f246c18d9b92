"""The commands as a user types them."""

import csv
import io
import json
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import qtd_ray
from qtd_ray.cli import main

COMMAND = [sys.executable, "-m", "qtd_ray"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a table and its model."""
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.integers(20, 70, 400),
        "zip": rng.choice(["02116", "00123", "94110"], 400),
        "income": rng.choice(["<=50K", ">50K", "[/red], ..."], 400),
        "debt": pa.array(rng.integers(0, 20, 400) * 50, mask=rng.random(400) < 0.3),
    }
    folder = tmp_path_factory.mktemp("cli")
    with chdir(folder):
        qtd_ray.write_table(pa.table(columns), "loans.csv")
        main(shlex.split("fit loans.csv --out loans.qtd --seed 0 --max-steps 20 --device cpu"))
    return folder


@pytest.fixture
def run(home, tmp_path, monkeypatch, capsys):
    """Run a command line in a fresh folder that has copies of the table and the model."""
    monkeypatch.chdir(tmp_path)
    for file in home.iterdir():
        Path(file.name).write_bytes(file.read_bytes())

    def run(line):
        status = 0
        try:
            main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, rows=list(csv.DictReader(io.StringIO(out))))

    return run


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"torch", "ray", "pyarrow", "numpy"}),
        ("inspect loans.csv", {"torch", "ray", "polars"}),
        ("sample loans.qtd --rows 10", {"ray", "mlflow", "sklearn", "torch._dynamo"}),
    ],
)
def test_commands_import_only_what_they_need(home, line, unwanted):
    script = "import sys; from qtd_ray.cli import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *line.split()], cwd=home, capture_output=True, check=True)
    loaded = set(done.stdout.decode().splitlines()[-1].split())
    assert "typer" in loaded and not loaded & unwanted


def test_inspect_shows_every_column_and_markup_stays_text(run):
    shown = run("inspect loans.csv").out
    assert all(text in shown for text in ("age", "02116", "[/red], ...", "400 rows, 4 columns"))


def test_guesses_are_overridden_by_the_config_file_and_that_by_flags(run):
    def described(options):
        columns = json.loads(run(f"inspect loans.csv --json {options}").out)["columns"]
        return {column["name"]: (column["type"], column["kind"]) for column in columns}

    Path("c.toml").write_text('[read.types]\ndebt = "float32"\n[codec.columns]\nage = "category"\ndebt = "category"')
    assert described("")["age"] == ("int64", "number")
    found = described("--config c.toml --column debt=number")
    assert (found["age"], found["debt"]) == (("int64", "category"), ("float", "number"))


def test_the_readers_notices_are_printed(run):
    Path("titled.csv").write_text("Loans\n\n" + Path("loans.csv").read_text())
    assert "note: titled.csv: skipped 1 row" in run("inspect titled.csv").err


def test_sample_gives_the_rows_of_the_python_call(run):
    expected = qtd_ray.load("loans.qtd").sample(7, seed=3, sampler="fast")
    line = "sample loans.qtd --rows 7 --seed 3 --sampler fast"
    assert run(f"{line} --out new/rows.parquet").status == run(f"{line} --out rows.csv").status == 0
    assert qtd_ray.read_table("new/rows.parquet") == expected
    assert run(line).out == Path("rows.csv").read_text()
    assert run("sample loans.qtd --rows 0").out == "age,zip,income,debt\n"


def test_conditions_hold(run):
    given = "--given 'income=<=50K' --given age=50..60 --given zip=02116,00123 --given debt=null"
    rows = run(f"sample loans.qtd --rows 50 --seed 0 {given}").rows
    assert {(row["income"], row["debt"]) for row in rows} == {("<=50K", "")}
    assert {row["zip"] for row in rows} == {"02116", "00123"} and all(50 <= int(row["age"]) <= 60 for row in rows)


def test_partial_rows_are_completed(run):
    Path("partial.csv").write_text("zip;age\n94110;\n;33\n")
    first, second = run("sample loans.qtd --given-file partial.csv").rows
    assert (first["zip"], second["age"]) == ("94110", "33") and first["age"] and second["zip"]


def test_impute_fills_gaps_and_passes_other_columns_through(run):
    Path("gaps.csv").write_text("age,zip,debt,paid,fee\n33,,,03/04/2021,1.50\n,94110,50,,NA\n")
    rows = run("impute loans.qtd gaps.csv --draws 2 --fill age --fill zip").rows
    assert [(row["draw"], row["debt"], row["paid"], row["fee"]) for row in rows] == [
        (draw, *rest) for draw in "01" for rest in [("", "03/04/2021", "1.50"), ("50", "", "NA")]
    ]
    assert all(row["age"] and row["zip"] for row in rows) and (rows[0]["age"], rows[1]["zip"]) == ("33", "94110")


def test_impute_gives_the_best_guesses_of_the_python_call(run):
    Path("gaps.csv").write_text("age,zip,debt\n33,,\n,94110,50\n")
    assert run("impute loans.qtd gaps.csv --best-of 5 --seed 0 --out filled.parquet").status == 0
    assert qtd_ray.read_table("filled.parquet") == qtd_ray.load("loans.qtd").impute("gaps.csv", best_of=5, seed=0)


def test_likelihood_ranks_a_strange_row_last(run):
    Path("new.csv").write_text("id,age,zip,income,debt\na,33,02116,>50K,50\nb,330,99999,none,75\n")
    usual, strange = run("likelihood loans.qtd new.csv --seed 0").rows
    assert float(strange["nll_bound"]) > float(usual["nll_bound"]) > 0 and strange["id"] == "b"


@pytest.mark.parametrize(
    "line", ["impute loans.qtd loans.csv", "likelihood loans.qtd loans.csv", "sample loans.qtd --given-file loans.csv"]
)
def test_an_output_that_repeats_a_private_table_is_private(run, line):
    Path("loans.csv").chmod(0o600)
    assert run(f"{line} --out new.parquet").status == 0
    assert Path("new.parquet").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("out", "mine"), [("--out loans.html", "loans.json"), ("", "report.html")])
def test_report_replaces_no_file_that_was_not_named(run, out, mine):
    Path(mine).write_text('{"format": 1}')
    before = {file: file.read_bytes() for file in Path().iterdir()}
    done = run(f"report loans.csv loans.csv {out}")
    assert done.status == 1 and f"{mine} is in the way" in done.err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_report_writes_a_page_and_its_figures(run):
    run("sample loans.qtd --sampler fast --seed 0 --out rows.csv")
    assert run("report loans.csv rows.csv --out report.html").status == 0
    assert "<html" in Path("report.html").read_text() and json.loads(Path("report.json").read_text())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "Missing argument"),
        ("fit '[/b]none.csv' --out m.qtd", "[/b]none.csv"),
        ("fit loans.csv --out ./loans.csv", "would overwrite"),
        ("fit loans.csv --out loans.csv/m.qtd", "cannot write"),
        ("fit loans.csv --out loans.qtd --time-budget -1", "time_budget must be"),
        ("fit loans.csv --out loans.qtd --method gan", "no method 'gan'"),
        ("fit loans.csv --out loans.qtd --column zip", "--column zip=category"),
        ("fit loans.csv --out loans.qtd --column agee=category", "'age'"),
        ("fit loans.csv --out loans.qtd --rule age", "cannot read the rule"),
        ("fit loans.csv --out loans.qtd --config loans.csv", "not valid TOML"),
        ("inspect loans.csv --type age=number", "unknown type"),
        ("sample loans.csv", "loans.csv"),
        ("sample loans.qtd --rows many", "--rows"),
        ("sample loans.qtd --out rows.txt", ".parquet"),
        ("sample loans.qtd --out rows.npy", "only numbers"),
        ("sample loans.qtd --sampler quick --out loans.csv", "no sampler 'quick'"),
        ("sample loans.qtd --given agee=3 --out loans.csv", "'age'"),
        ("sample loans.qtd --given age=30 --given-file loans.csv", "not both"),
        ("sample loans.qtd --device tpu", "tpu"),
        ("impute loans.qtd . --out filled.csv", "join the input"),
        ("report loans.csv loans.csv --out report.pdf", ".html"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(line)
    assert done.status and not done.out
    assert done.err.startswith("error: ") and done.err.count("\n") == 1 and message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[trainig]", "did you mean 'training'"),
        ("seed = 1", "one of the sections"),
        ("[model]\nwidht = 8", "did you mean 'width'"),
        ("[model]\nwidth = 1.5", "wrong type"),
        ("[codec]\nrules = [1]", "wrong type"),
    ],
)
def test_a_mistake_in_the_config_file_is_named(run, config, message):
    Path("c.toml").write_text(config)
    assert message in run("fit loans.csv --out m.qtd --config c.toml").err


def test_sampling_streams_and_stops_quietly_when_its_reader_leaves(home):
    line = [*COMMAND, "sample", "loans.qtd", "--rows", str(10**12), "--sampler", "fast"]
    with subprocess.Popen(line, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"age,zip,income,debt\n"
        process.stdout.close()
        assert b"rror" not in process.stderr.read()


def _has_content(draft):
    with suppress(FileNotFoundError):
        return draft.stat().st_size


def test_a_stopped_command_leaves_the_earlier_output(home, tmp_path):
    (out := tmp_path / "rows.csv").write_text("earlier")
    line = [*COMMAND, "sample", "loans.qtd", "--rows", str(10**12), "--sampler", "fast", "--out", out]
    with subprocess.Popen(line, cwd=home, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(_has_content(draft) for draft in tmp_path.glob(".*")):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode and [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_inspect_lists_the_rules_that_a_fit_finds_and_any_can_be_switched_off(run, monkeypatch):
    rng = np.random.default_rng(0)
    status, age = rng.choice(["[red]\x1b[2J", "working"], 400), rng.integers(20, 70, 400)
    pay = pa.array(rng.integers(100, 900, 400), mask=(status != "working") | (rng.random(400) < 0.3))
    qtd_ray.write_table(pa.table({"status": status, "pay": pay, "age": age, "older": age > 50}), "staff.csv")

    def listed(options=""):
        return {
            each["text"]: each["declared"]
            for each in json.loads(run(f"inspect staff.csv --json {options}").out)["rules"]
        }

    lookup, implication = listed()
    shown = run("inspect staff.csv").out
    assert (
        "  older = lookup(age)\n" in shown and "derived" in shown and r"[red]\x1b[2J" in shown and "\x1b" not in shown
    )
    assert listed(f"--ignore '{lookup}'") == listed("--ignore age") == {implication: False}
    assert listed(f"--no-discover --rule '{lookup}'") == {lookup: True}
    Path("off.toml").write_text("[codec]\ndiscover = false\nignore = ['older']")
    assert not listed("--config off.toml") and listed("--config off.toml --discover") == {implication: False}
    assert "note: Found rules" in run("fit staff.csv --out staff.qtd --max-steps 1 --device cpu").err
    monkeypatch.setattr("qtd_ray.cli.inspection._MOST_LISTED", 1)
    assert "and 1 more" in run("inspect staff.csv").out and run("inspect staff.csv --all-rules").out == shown


def test_inspect_names_the_subject_and_what_is_kept_and_flags_change_both(run):
    who = np.arange(240) // 4
    qtd_ray.write_table(
        pa.table({"patient": who, "ward": who // 4, "sex": np.array(["F", "M"])[who % 2]}), "visits.csv"
    )
    shown = run("inspect visits.csv")
    assert re.search(r"patient +int64 +subject .* no value", shown.out) and "2 values, as written" in shown.out
    assert "60 subjects, by patient" in shown.err
    flags = {"--subject ward": "ward", "--no-subject": None, "--column patient=number": None}
    assert {each: json.loads(run(f"inspect visits.csv --json {each}").out)["subject"] for each in flags} == flags
    run("fit visits.csv --out visits.qtd --max-steps 1")
    first, second = (run(f"sample visits.qtd --rows 8 --first-row {at}").out.splitlines()[1:] for at in (0, 8))
    assert [int(line.split(",")[0]) for line in first + second] == list(60 + np.arange(16) // 4)


def test_columns_are_left_out_by_flag_or_by_config(run):
    Path("c.toml").write_text('[read]\ndrop = ["zip"]')
    for flags in "--drop debt --config c.toml", "--keep income --keep age":
        assert [each["name"] for each in json.loads(run(f"inspect loans.csv --json {flags}").out)["columns"]] == [
            "age",
            "income",
        ]
    assert "the nearest is 'zip'" in run("fit loans.csv --out m.qtd --drop zap").err


def test_inspect_and_fit_take_the_same_least_table_and_give_each_notice_once(run):
    for rows, status in (9, 1), (10, 0):
        Path("few.csv").write_text("price\n" + "".join(f"${i % 2}\n" for i in range(rows)))
        for done in run("inspect few.csv"), run("fit few.csv --out m.qtd --max-steps 2 --device cpu"):
            assert done.status == status and done.err.count("note: 'price': amounts") == 1
    assert [row["price"] for row in run("sample m.qtd --rows 2 --given price=$1").rows] == ["1", "1"]
