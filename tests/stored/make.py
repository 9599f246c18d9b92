"""Write a model, a checkpoint and shards in this release's formats: python tests/stored/make.py FOLDER.

A folder that is committed is never written again, for it stands for the files that users have. A release that changes
a format adds a new one.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

import qtd_ray
from qtd_ray.formats import checkpoint
from qtd_ray.formats.shards import MANIFEST, Shards, write_shards

ROWS = 3000
TRAINING = qtd_ray.TrainConfig(seed=0, max_steps=1500, batch_size=512)


def table(rows=ROWS, seed=0):
    """Generated rows with a column of each kind, both rules and a tie."""
    rng = np.random.RandomState(seed)  # whose numbers, unlike a Generator's, no NumPy release may change
    city = rng.randint(0, 3, rows)
    start = np.datetime64("2021-01-04") + rng.randint(0, 200, rows)
    bill = (100 + 40 * city + rng.normal(0, 10, rows)).round(2)
    return pa.table(
        {
            "id": np.arange(rows),
            "city": np.array(["Fresno", "Reno", "Salem"])[city],
            "state": np.array(["CA", "NV", "OR"])[city],
            "member": pa.array(rng.random_sample(rows) < 0.1 + 0.4 * city, mask=rng.random_sample(rows) < 0.1),
            "bill": bill,
            "paid": np.where(rng.random_sample(rows) < 0.5, bill, rng.uniform(0, 50, rows).round(2)),
            "start": start,
            "end": start + rng.geometric(0.3, rows),
            "point": pa.FixedSizeListArray.from_arrays(rng.randint(0, 2, 2 * rows).astype(np.float32), 2),
            "nothing": pa.nulls(rows),
        }
    )


def main(folder):
    (folder / "shards").mkdir(parents=True)
    states = []
    model = qtd_ray.Synthesizer.fit(
        table(),
        codec=qtd_ray.CodecConfig(rules=("start < end", "seen(city, state)"), bits=3),
        model=qtd_ray.ModelConfig(width=12, depth=1),
        training=TRAINING,
        device="cpu",
        on_progress=lambda progress: states.append(progress.state()),
    )
    model.save(folder / "model.qtd")
    checkpoint.write(folder / "checkpoint.safetensors", states[-2], model.config)
    files = write_shards([table()], model.codec, place := str(folder / "shards"), "codes")
    (folder / "shards" / MANIFEST).write_text(json.dumps(Shards(place, model.codec, tuple(files)).manifest()))
    nats = model.nll_bound(table(seed=1), seed=0).mean()
    (folder / "expected.json").write_text(json.dumps({"nll_bound": round(nats, 2)}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
