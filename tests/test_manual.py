"""Every name that a release's manual shows can be imported from where it is shown."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"

RELEASE_0_1 = """
    bits.BitLayout bits.Evidence bits.Field.codes report.score
    cluster.generate.generate cluster.runtime.connect cluster.train.train cluster.train_group.Group
    cluster.serve.serving cluster.serve.ServeConfig cluster.serve.build_app
    discrete.chain.Chain discrete.clock.Clock.for_tolerance discrete.closing.close discrete.coarse.Coarsening
    discrete.cube.Cube discrete.denoiser.Clues.of discrete.exact.Exact discrete.fast.Bridge
    discrete.hypercube.free_flip_probability discrete.hypercube.score discrete.hypercube.wrong_probability
    discrete.loss.score_entropy discrete.method.QTD.calibrate discrete.method.QTD.nll_bound discrete.stepping.Euler
    discrete.theory.Partition.rates discrete.theory.theorem
    discrete.uniformization.Paper.run discrete.uniformization.Uniformization discrete.uniformization.uniformize
    gaussian.samplers.reverse_sde gaussian.schedule.chain_angles
"""


@pytest.mark.parametrize("name", RELEASE_0_1.split())
def test_a_name_of_the_first_release_is_still_there(name):
    assert pkgutil.resolve_name(f"qtd_ray.{name}") is not None


def test_a_moved_name_is_imported_as_it_was_and_is_the_thing_itself():
    from qtd_ray.discrete.denoiser import Clues
    from qtd_ray.discrete.uniformization import Paper

    assert Clues is importlib.import_module("qtd_ray.models.evidence").DeviceEvidence
    assert Paper is importlib.import_module("qtd_ray.models.paper.uniformization").Paper


def test_the_maths_page_names_functions_and_tests_that_exist():
    rows = re.findall(r"\| `(models\.[\w.]+)` \| `(test_\w+)` \|", (DOCS / "maths.md").read_text())
    tests = "".join(file.read_text() for file in Path(__file__).parent.rglob("test_*.py"))
    assert len(rows) > 15
    for function, test in rows:
        assert pkgutil.resolve_name(f"qtd_ray.{function}") and f"def {test}(" in tests


def test_the_example_of_the_papers_method_runs_as_printed(capsys):
    code = re.search(r"```python\n(.*?)```", (DOCS / "maths.md").read_text(), re.DOTALL)[1]
    exec(code, {})
    assert float(re.search(r"tensor\((.*?)\)", capsys.readouterr().out)[1]) > 0.97
