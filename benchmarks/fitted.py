"""What the benchmarks of a fitted model share: their arguments, the default model of a table, and table rows."""

import argparse
from pathlib import Path

from tables import prepare

import qtd_ray


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of source tables, such as adult.csv")
    parser.add_argument("work", type=Path, help="where the splits and the models are kept")
    return parser


def default_model(name: str, data: Path, work: Path) -> qtd_ray.Synthesizer:
    """The model of a table's training rows at the default settings, fitted unless ``work`` has it already."""
    folder = prepare(name, data, work)
    if not (file := folder / "qtd" / "model.qtd").exists():
        qtd_ray.fit(folder / "train.csv", seed=0).save(file)
    return qtd_ray.load(file)


def header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
