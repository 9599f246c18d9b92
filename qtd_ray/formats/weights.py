"""The names under which a model's settings and weights are stored, in model files and checkpoints alike.

The left of each table is the format, and changes only with its version. The right follows the code.
"""

from __future__ import annotations

from qtd_ray.formats.versions import Record
from qtd_ray.models.config import ModelConfig

_SETTINGS = {
    "method": "method",
    "width": "width",
    "depth": "depth",
    "coarse_bits": "coarse_bits",
    "stop": "stop",
    "denoiser": "denoiser",
}

_BACKBONE = {"backbone/expand": "backbone.expand", "backbone/contract": "backbone.contract"}
_EMBEDDING = {
    "embedding/shapes": "embedding.shapes",
    "embedding/freedom": "embedding.freedom",
    "embedding/own": "embedding.own",
    "embedding/shared": "embedding.shared",
    "embedding/log_gain": "embedding.log_gain",
    "embedding/bias": "embedding.bias",
}
_DENOISER = _BACKBONE | _EMBEDDING | {"bias": "bias", "read": "read", "write": "write", "write_bias": "write_bias"}
_PAIRWISE = {
    "pairwise/basis": "pairwise.basis",
    "pairwise/factors": "pairwise.factors",
    "pairwise/weights": "pairwise.weights",
    "pairwise/bias": "pairwise.bias",
    "pairwise/exclusion_bias": "pairwise.exclusion_bias",
}
_AUTOREGRESSIVE = (
    _BACKBONE | _EMBEDDING | _PAIRWISE | {"queries": "queries", "tilt": "tilt.cells", "slopes": "tilt.slopes"}
)
_QTD = {
    **{f"denoiser/{name}": f"denoiser.{path}" for name, path in _DENOISER.items()},
    **{f"autoregressive/{name}": f"autoregressive.{path}" for name, path in _AUTOREGRESSIVE.items()},
    "read_evidence": "read_evidence",
    "closing_tilt": "closing_tilt.cells",
    "closing_slopes": "closing_tilt.slopes",
}
_GAUSSIAN = _BACKBONE | {
    "read/weight": "read.weight",
    "read/bias": "read.bias",
    "write/weight": "write.weight",
    "write/bias": "write.bias",
}

PATH_OF_NAME = _QTD | _GAUSSIAN
"""For each stored name, the weight's path in `Model.state_dict`."""
NAME_OF_PATH = {path: name for name, path in PATH_OF_NAME.items()}


def settings_record(config: ModelConfig) -> Record:
    """The settings, as they are stored."""
    return {key: getattr(config, attribute) for key, attribute in _SETTINGS.items()}


def settings_from(record: Record) -> ModelConfig:
    """The inverse of `settings_record`."""
    return ModelConfig(**{attribute: record[key] for key, attribute in _SETTINGS.items()})


def with_cell_denoiser(old: Record) -> Record:
    """A record of version 3, as one of version 4. That has a choice of denoisers, where there had been one."""
    return old | {"settings": old["settings"] and old["settings"] | {"denoiser": "cells"}}


def name_in_v2(name: str) -> str:
    """The name in version 2 of a weight of version 1.

    >>> name_in_v2("chain.cells.own"), name_in_v2("read.bias")
    ('autoregressive/embedding/own', 'read/bias')
    """
    words = {
        "network": "denoiser",
        "chain": "autoregressive",
        "cells": "embedding",
        "turn": "queries",
        "read_context": "read_evidence",
    }
    return "/".join(words.get(word, word) for word in name.split("."))
