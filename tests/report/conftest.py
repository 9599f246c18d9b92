import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def people():
    """Draws fresh rows of one law, whose columns depend on each other."""

    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        age = rng.integers(18, 80, rows)
        job = np.where(age > 65, "retired", rng.choice(["nurse", "pilot", "clerk"], rows, p=[0.3, 0.1, 0.6]))
        income = np.exp(9 + age / 50 + (job == "pilot") + rng.normal(0, 0.2, rows))
        return pa.table(
            {
                "age": age,
                "job": job,
                "income": income.round(2),
                "rent": pa.array((income * rng.uniform(0.2, 0.4, rows)).round(), mask=job == "retired"),
                "owner": rng.random(rows) < 1 / (1 + np.exp((45 - age) / 8)),
            }
        )

    return draw
