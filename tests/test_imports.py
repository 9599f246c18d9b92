"""What the package needs, each seen in a fresh interpreter. The commands' imports are tested with the commands."""

import os
import subprocess
import sys
from pathlib import Path

import qtd_ray

BEYOND_THE_CORE = "ray mlflow fastapi starlette pydantic sklearn pandas polars fastexcel typer rich"

BARE = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in sys.argv[2:] else find(name, *rest)

import numpy as np, qtd_ray

table = {"x": np.arange(200) % 7, "y": ["a", "b"] * 100}
qtd_ray.fit(table, max_steps=5, device=sys.argv[1]).save("model.qtd")
model = qtd_ray.load("model.qtd", sys.argv[1])
qtd_ray.write_table(model.sample(5, given={"y": "a"}), "rows.parquet")
print(len(model.nll_bound("rows.parquet")), model.impute({"x": [1, None]})["x"].null_count)
"""


def python(*arguments, cwd):
    environment = os.environ | {"PYTHONPATH": str(Path(qtd_ray.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_core_works_without_ray_mlflow_or_any_other_extra(device, tmp_path):
    assert python(BARE, device, *BEYOND_THE_CORE.split(), cwd=tmp_path) == ["5", "0"]


def test_importing_the_package_loads_nothing_heavy(tmp_path):
    loaded = set(python("import sys, qtd_ray; print(*sys.modules)", cwd=tmp_path))
    assert "qtd_ray" in loaded and not loaded & {"torch", "numpy", "pyarrow", "scipy", *BEYOND_THE_CORE.split()}


def test_every_public_name_is_there():
    assert all(callable(getattr(qtd_ray, name)) for name in qtd_ray.__all__)
    assert not hasattr(qtd_ray, "fitt")
