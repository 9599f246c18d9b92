"""The model file: the settings, the codec and the weights, in one `container`.

An earlier model must keep the law that it had. So a network grows only by terms that have a neutral value, such as a
weight of zero, and the upgrade fills that value in: old weights are a special case of the new ones. A network that
cannot hold them is chosen by a setting, which the upgrade fills in.
"""

from __future__ import annotations

import json

from qtd_ray import __version__
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats import container, weights
from qtd_ray.formats.codec import from_record, to_record
from qtd_ray.formats.versions import Format, Record
from qtd_ray.models.base import Model
from qtd_ray.models.config import ModelConfig, build

HEADER = "qtd-ray model"
"""The key in the metadata, of every version, that marks a model file and gives its version."""


def _upgrade_v1(old: Record) -> Record:
    """Version 1 had no digest, kept its record in the header, and stacked the two tilts."""
    tensors = {weights.name_in_v2(name): each for name, each in old["tensors"].items()}
    if "tilts" in tensors:
        tensors["autoregressive/tilt"], tensors["closing_tilt"] = tensors.pop("tilts")
    return {"settings": old["model"], "codec": old["codec"], "tensors": tensors}


def _upgrade_v2(old: Record) -> Record:
    """Version 2 had no pairwise model and no slopes. They are left unfitted, and so add nothing."""
    return old | {"unfitted": ["autoregressive/pairwise/", "autoregressive/slopes", "closing_slopes"]}


FORMAT = Format("model", {1: _upgrade_v1, 2: _upgrade_v2, 3: weights.with_cell_denoiser})


def to_bytes(codec: TableCodec, model: Model, config: ModelConfig) -> bytes:
    """The content of a model file. The same model gives the same bytes."""
    metadata = {HEADER: json.dumps({"version": FORMAT.version, "written_by": __version__})}
    record = {"settings": weights.settings_record(config), "codec": to_record(codec)}
    tensors = {weights.NAME_OF_PATH[path]: each for path, each in model.state_dict().items()}
    return container.pack(metadata, record, tensors)


def from_bytes(content: bytes, where: object) -> tuple[TableCodec, Model, ModelConfig]:
    """A model of any version, on the CPU wherever it was trained. ``where`` names the file in a refusal."""
    try:
        file = container.Container.parse(content)
        header = dict(json.loads(file.metadata[HEADER]))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{where} is not a qtd-ray model, or is cut short") from error
    version = FORMAT.check(header.get("version"), where, header.get("written_by"))
    record = header | {"tensors": file.entries} if version == 1 else file.verified(where)
    try:
        record = FORMAT.upgraded(record, version, where)
        codec, config = from_record(record["codec"], where), weights.settings_from(record["settings"])
        model = build(codec.layout, config)
        unfitted = tuple(record.get("unfitted", ()))
        tensors = {
            path: each for path, each in model.fitted().items() if weights.NAME_OF_PATH[path].startswith(unfitted)
        }
        model.load_state_dict(tensors | {weights.PATH_OF_NAME[name]: each for name, each in record["tensors"].items()})
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{where} is damaged: its weights do not match its settings") from error
    return codec, model, config
