"""Tables through a codec and back, with the best and the worst of models in between."""

import json

import numpy as np
import pyarrow as pa

from qtd_ray.bits import FREE
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.codec import from_record, to_record


def fit(table, **config):
    """A codec as a model file gives it back."""
    table = pa.table(table)
    return from_record(json.loads(stored(TableCodec.fit(table.schema, [table], CodecConfig(**config)))), "the test")


def stored(codec):
    return json.dumps(to_record(codec), allow_nan=False)


def again(table, copies=1, **config):
    """The table encoded and decoded."""
    codec = fit(table, **config)
    return codec.decode(np.tile(codec.encode(pa.table(table)), (copies, 1)), np.random.default_rng(0))


def redrawn(values, copies=1, **config):
    """One column encoded and decoded."""
    return again({"x": values}, copies, **config)["x"].to_numpy()


def perfect(codec, table, condition, rows=20_000):
    """What a model would draw that had the training rows' cells as its law."""
    rng, given = np.random.default_rng(0), codec.condition(condition, rows)
    cells, known = codec.encode(pa.table(table)), given.evidence.cells[0]
    chance = ((cells == known) | (known == FREE)).all(axis=1).astype(float)
    for j, weights in given.evidence.weights.items():
        chance *= weights[0, cells[:, j]]
    return codec.decode(cells[rng.choice(len(cells), rows, p=chance / chance.sum())], rng, conditions=given)


def ignorant(codec, rows=5000, given=None, first_row=0):
    """What a model would draw that had learnt nothing, and heeded no evidence."""
    rng = np.random.default_rng(0)
    cells = np.array([rng.integers(each.size, size=rows) for each in codec.layout.fields], np.int32).T
    return codec.decode(cells, rng, first_row, given)


def summary(codec, name="x"):
    return next(each for each in codec.describe() if each.name == name)


def distance(a, b):
    """The Kolmogorov–Smirnov distance between two samples."""
    a, b = np.sort(np.asarray(a)), np.sort(np.asarray(b))
    both = np.concatenate([a, b])
    return np.abs(a.searchsorted(both, "right") / len(a) - b.searchsorted(both, "right") / len(b)).max()
