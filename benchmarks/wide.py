"""How time and memory grow with the columns: `python benchmarks/wide.py`.

Each shape runs in a process of its own, on one thread, with a briefly trained model of 10,000 rows.
"""

import multiprocessing
import resource
import time

import pyarrow as pa
import torch
from fitted import header, row
from tables import factor_model

import qtd_ray

SHAPES = (10, False), (100, False), (384, True), (1000, False)
STEPS = 20


def step_seconds(model: qtd_ray.Synthesizer) -> float:
    cells, times = torch.zeros(512, len(model.codec.layout.fields), dtype=torch.int64), []
    for _ in range(3):
        start = time.process_time()
        model.model(cells, torch.Generator()).mean().backward()
        times.append(time.process_time() - start)
    return min(times)


def measure(columns: int, as_vector: bool) -> None:
    torch.set_num_threads(1)
    numbers = factor_model(10_000, columns)
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(numbers.ravel(), columns)}) if as_vector else numbers
    model = qtd_ray.fit(table, seed=0, max_steps=STEPS, device="cpu")
    rates = []
    for sampler in "fast", "exact":
        model.sample(model.block_rows // 8, sampler=sampler)
        start = time.process_time()
        rows = len(model.sample(max(2, 200 // columns) * model.block_rows, sampler=sampler))
        rates.append(f"{rows / (time.process_time() - start):,.0f}")
    name, megabytes = f"a vector of {columns}" if as_vector else columns, resource.getrusage(0).ru_maxrss / 1024
    diffused = model.model.coarsening.coarse.layout.bits
    row(name, diffused, f"{1000 * step_seconds(model):.0f}", *rates, f"{megabytes:,.0f}")


if __name__ == "__main__":
    header(
        "columns",
        "bits diffused",
        "a training step of 512 rows, ms",
        "`fast`, rows/s",
        "`exact`, rows/s",
        "peak MB",
    )
    for shape in SHAPES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=shape)
        process.start()
        process.join()
