"""Where a job's files may be: somewhere that outlasts the job, and that every node can reach."""

from __future__ import annotations

import os
from pathlib import Path
from tempfile import NamedTemporaryFile

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qtd_ray import MLFLOW_SCHEMES
from qtd_ray.io.storage import Location

ADVICE = "use an object-store URI such as s3://bucket/key, or a folder that is mounted on every node"


def lasting_folder() -> Path:
    """The current folder or, if that is the temporary copy that ``--working-dir`` makes, ``~/qtd-ray``."""
    return Path.home() / "qtd-ray" if "runtime_resources" in Path.cwd().parts else Path.cwd()


def output_at(location: Location) -> str:
    """A URI as it is, and a path made absolute, since each worker has a current folder of its own."""
    text = os.fspath(location)
    return text if _is_uri(text) else os.path.normpath(lasting_folder() / Path(text).expanduser())


def input_at(location: Location) -> str:
    """Like `output_at`, but a file or folder that came with the job is found first."""
    text = os.fspath(location)
    came_along = not _is_uri(text) and (Path(text).exists() or any(Path().glob(os.path.relpath(text))))
    return os.path.normpath(Path(text).absolute()) if came_along else output_at(text)


def require_readable(location: str) -> None:
    """Refuse a local file, folder or glob that some node cannot see."""
    if not _is_uri(location) and (nodes := _other_nodes()):
        _require_on(nodes, _nearest_existing(location), location)


def require_writable(location: str) -> None:
    """Refuse a local path under which each node would write to a disk of its own."""
    if not _is_uri(location) and (nodes := _other_nodes()):
        nearest = _nearest_existing(location)
        folder = nearest if nearest.is_dir() else nearest.parent
        with NamedTemporaryFile(dir=folder, prefix=".qtd-ray-probe-") as probe:
            _require_on(nodes, folder / Path(probe.name).name, location)


def _is_uri(text: str) -> bool:
    return "://" in text or text.startswith(MLFLOW_SCHEMES)


def _nearest_existing(location: str) -> Path:
    return next(path for path in (Path(location), *Path(location).parents) if path.exists())


def _other_nodes() -> dict[str, str]:
    here = ray.get_runtime_context().get_node_id()
    nodes = (node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here and "CPU" in node["Resources"])
    return {node["NodeID"]: node["NodeManagerAddress"] for node in nodes}


def _require_on(nodes: dict[str, str], path: Path, location: str) -> None:
    sees = ray.remote(num_cpus=0)(lambda: path.exists())
    answers = [sees.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, True)).remote() for node in nodes]
    for address, seen in zip(nodes.values(), ray.get(answers), strict=True):
        if not seen:
            raise ValueError(f"{location} is on this machine's own disk, which the node {address} cannot see: {ADVICE}")
