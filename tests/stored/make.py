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
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats import checkpoint
from qtd_ray.formats.shards import MANIFEST, Shards, write_shards

ROWS = 3000
TRAINING = qtd_ray.TrainConfig(seed=0, max_steps=1500, batch_size=512)


def table(rows=ROWS, seed=0):
    """Generated rows with a column of each kind, both rules and a tie."""
    rng = np.random.RandomState(seed)  # whose numbers, unlike a Generator's, no NumPy release may change
    city = rng.randint(0, 3, rows)
    start = np.datetime64("2021-01-04") + rng.randint(0, 200, rows).astype("m8[D]")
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
            "end": start + rng.geometric(0.3, rows).astype("m8[D]"),
            "point": pa.FixedSizeListArray.from_arrays(rng.randint(0, 2, 2 * rows).astype(np.float32), 2),
            "nothing": pa.nulls(rows),
        }
    )


def ruled_table(rows=ROWS, seed=0):
    """Generated rows in which a rule of each kind is found, some with exceptions."""
    rng = np.random.RandomState(seed)
    city, side, tenure = rng.randint(0, 4, rows), rng.randint(0, 3, rows), rng.randint(1, 40, rows)
    price, quantity = rng.lognormal(3, 0.3, rows).round(2), rng.randint(1, 9, rows)
    return pa.table(
        {
            "city": np.array(["Fresno", "Oakland", "Reno", "Elko"])[city],
            "state": np.array(["CA", "NV"])[city // 2],
            "tax": np.where((city == 2) & (rng.random_sample(rows) < 0.98), 0, rng.randint(0, 4, rows)),
            **{name: (side == k).astype(np.int64) for k, name in enumerate(["left", "middle", "right"])},
            "tenure": tenure,
            "in_role": (tenure * rng.random_sample(rows)).round().astype(np.int64),
            "price": price,
            "quantity": quantity,
            "total": (price * quantity).round(2),
        }
    )


def visits(rows=ROWS):
    """Generated rows of people, with a key of each form."""
    rng, person = np.random.RandomState(0), np.arange(rows) // 6
    return pa.table(
        {
            "patient": [f"P-{each:05}" for each in person],
            "email": [f"user{each}@firm.org" for each in person],
            "pressure": rng.normal(120, 10, rows).round(),
        }
    )


def calendar_table(rows=ROWS):
    """Generated rows of dates on a grid, and of dates and times that are held as digits."""
    rng = np.random.RandomState(0)
    month, hour, minute = rng.randint(480, 720, rows), rng.randint(0, 24, rows), rng.randint(0, 60, rows)
    day = 20210101 + month % 12 * 100 + rng.randint(0, 28, rows)
    return pa.table(
        {
            "month": month.astype("M8[M]").astype("M8[D]"),
            "day": np.where(rng.random_sample(rows) < 0.1, 99999999, day),
            "at": [f"{h:02}{m:02}" for h, m in zip(hour, minute, strict=True)],
        }
    )


def write_all_shards(rows, codec, folder):
    folder.mkdir()
    files = write_shards([rows], codec, str(folder), "codes")
    (folder / MANIFEST).write_text(json.dumps(Shards(str(folder), codec, tuple(files)).manifest()))


def main(folder):
    folder.mkdir(parents=True)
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
    write_all_shards(table(), model.codec, folder / "shards")
    nats = model.nll_bound(table(seed=1), seed=0).mean()
    ruled = qtd_ray.Synthesizer.fit(
        ruled_table(), codec=qtd_ray.CodecConfig(bits=4), model=model.config, training=TRAINING, device="cpu"
    )
    ruled.save(folder / "ruled.qtd")
    for name, rows in ("shards-by-subject", visits()), ("shards-of-calendars", calendar_table()):
        write_all_shards(rows, TableCodec.fit(rows.schema, [rows]), folder / name)
    expected = {"nll_bound": round(nats, 2), "ruled": round(ruled.nll_bound(ruled_table(seed=1), seed=0).mean(), 2)}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
