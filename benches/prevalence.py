"""Prevalence under covariate shift: its bias beside the raw mean's and isotonic regression's, and its interval."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import levelset
from sklearn.isotonic import IsotonicRegression

ROWS = 10_000
SHARES = np.linspace(0.01, 0.99, 20)


def population(share: float, rng: np.random.Generator) -> pd.DataFrame:
    """Group 0 has this share of the rows. Its events are rarer, and its scores 0.8 too high on the logit scale."""
    group = (rng.random(ROWS) >= share).astype(int)
    logit = np.array([-2, 1.5])[group] + 1.5 * rng.normal(size=ROWS)
    label = rng.random(ROWS) < 1 / (1 + np.exp(-logit))
    score = 1 / (1 + np.exp(-logit - np.array([0.8, 0])[group]))
    return pd.DataFrame({"x": group, "score": score, "label": label.astype(int), "share": round(share, 3)})


def one_run(seed: int, method: str, scratch: Path) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    source, targets = population(0.5, rng), pd.concat([population(share, rng) for share in SHARES])
    old, new, model = scratch / "old.parquet", scratch / "new.parquet", scratch / "model.json"
    source.to_parquet(old, index=False)
    targets.drop(columns="label").to_parquet(new, index=False)
    roles = ["--label", "label", "--prediction", "score", "--by", "x"]
    levelset("fit", "--input", old, *roles, "--method", method, "--model", model)
    found = pd.DataFrame(levelset("prevalence", "--input", new, "--model", model, "--per", "share").summary["per"])
    found = found.set_index(found["value"].astype(float))

    isotonic = IsotonicRegression(out_of_bounds="clip").fit(source["score"], source["label"])
    means = targets.assign(isotonic=isotonic.predict(targets["score"])).groupby("share").mean()
    truth = means["label"]
    estimates = {"levelset": found["estimate"], "isotonic": means["isotonic"], "raw": found["raw_mean"]}
    figures = {f"{name} bias": estimate / truth - 1 for name, estimate in estimates.items()}
    figures |= {"held": truth.between(found["lower"], found["upper"]), "width": found["upper"] - found["lower"]}
    return pd.DataFrame({"truth": truth, **figures})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--method", default="span")
    flags = parser.parse_args()
    flags.scratch.mkdir(parents=True, exist_ok=True)
    runs = pd.concat([one_run(seed, flags.method, flags.scratch) for seed in range(flags.runs)])
    print("In percent, by the share of group 0:")
    print((100 * runs.groupby(level=0).mean()).round(1).to_string())
    print(f"Intervals that held the truth: {runs['held'].mean():.1%}")


if __name__ == "__main__":
    main()
