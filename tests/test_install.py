"""The built wheel, installed and run far from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from qtd_ray import read_table, write_table
from qtd_ray.cluster.example import example_table

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of(package):
    files = (file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(package) for file in files if not file.name.startswith(".")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the wheel is installed. Its dependencies are this environment's."""
    folder = tmp_path_factory.mktemp("install")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", f"--outdir={folder}", ROOT)
    (wheel,) = folder.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", f"--target={folder / 'site'}", wheel)
    return folder / "site"


def test_the_wheel_has_every_module_template_and_script_of_the_package(site):
    assert files_of(site / "qtd_ray") == files_of(ROOT / "qtd_ray")


def test_the_installed_command_works_in_an_empty_folder(site, tmp_path):
    apart = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import qtd_ray; print(qtd_ray.__file__)", **apart).startswith(str(site))
    write_table(table := example_table(), tmp_path / "real.csv")
    for arguments in (
        "fit real.csv --max-steps 20 --out model.qtd",
        "sample model.qtd --rows 300 --out new.csv",
        "report real.csv new.csv --out report.html",
    ):
        run(site / "bin" / "qtd-ray", *arguments.split(), **apart)
    assert read_table(tmp_path / "new.csv").shape == (300, table.num_columns)
    assert "blood_pressure" in (tmp_path / "report.html").read_text()
