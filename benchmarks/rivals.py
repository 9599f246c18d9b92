"""The peers as our benchmarks see them: `peers.py`, run in the peers' own environment."""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

PEERS = {"argn": "TabularARGN", "tvae": "TVAE"}
HERE = Path(__file__).resolve().parent


def add_peers_option(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    default = HERE.parent / ".venv-peers/bin/python"
    parser.add_argument("--peers", type=Path, default=default, help="the Python that `make peers` installs")
    return parser


@dataclass(frozen=True)
class Rival:
    name: str
    python: Path

    def fit(self, folder: Path) -> float:
        """The CPU seconds of a default fit on one thread, which is made unless ``folder`` has it already."""
        if not (record := folder / self.name / "fit.json").exists():
            self._run(1, "fit", self.name, folder)
        return json.loads(record.read_text())["cpu_seconds"]

    def samples(self, folder: Path) -> list[Path]:
        return sorted((folder / self.name).glob("sample-*.csv"))

    def seconds(self, folder: Path, sizes: list[int], threads: int) -> dict[int, dict[str, float]]:
        """For each size, the ``cpu`` and ``wall`` seconds of a warm sample."""
        self.fit(folder)
        printed = self._run(threads, "time", self.name, folder, *sizes)
        return {int(rows): each for rows, each in json.loads(printed.splitlines()[-1]).items()}

    def operations(self, folder: Path, sizes: list[int]) -> dict[tuple[str, int], float]:
        """The CPU seconds of each operation, on so many rows of the file in ``folder`` that has its name."""
        self.fit(folder)
        printed = json.loads(self._run(1, "use", self.name, folder, *sizes).splitlines()[-1])
        return {(name, int(rows)): each["cpu"] for name, own in printed.items() for rows, each in own.items()}

    def _run(self, threads: int, *words: object) -> str:
        command = [self.python, HERE / "peers.py", *map(str, words)]
        limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
        return subprocess.run(command, env=os.environ | limits, stdout=subprocess.PIPE, text=True, check=True).stdout
