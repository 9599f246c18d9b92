"""What the diffusion buys: `exact` beside `fast`, and beside `fast` on a network so wide that a row takes as long.

    python benchmarks/diffusion.py DATA WORK

It uses the models and scores that `fidelity.py` keeps in WORK, and makes those that are missing.
"""

import fidelity
import torch
from fitted import arguments, header, row
from speed import load, rate
from tables import NAMES, prepare

import qtd_ray

WIDER = 1.5


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    torch.set_num_threads(1)
    header("table", "sampler", "width", "µs a row", "`auc`", "`memorised`")
    for name in options.tables:
        usual = load(folder := prepare(name, options.data, options.work))
        if not (file := folder / "wider" / "model.qtd").exists():
            size, training = qtd_ray.ModelConfig(width=round(WIDER * usual.config.width)), qtd_ray.TrainConfig(seed=0)
            qtd_ray.Synthesizer.fit(folder / "train.csv", model=size, training=training).save(file)
        for home, sampler in ("qtd", "exact"), ("qtd", "fast"), ("wider", "fast"):
            model = qtd_ray.load(folder / home / "model.qtd", "cpu")
            figures = fidelity.scores(folder, fidelity.samples(folder / home, sampler))
            cost = f"{1e6 / rate(model, 8192, sampler=sampler):.0f}"
            row(name, f"`{sampler}`", model.config.width, cost, f"{figures.auc:.3f}", f"{figures.memorised:.2f}")


if __name__ == "__main__":
    main()
