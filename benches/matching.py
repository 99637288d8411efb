"""`match`: how much of the gap from the plain best matching to the best rule it closes, on fresh instances."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import levelset
from scipy.optimize import linear_sum_assignment

SIDE = 6
DISCOUNTS = [0.9, 0.8, 0.7]
ROLES = ["--instance", "i", "--left", "l", "--right", "r", "--prediction", "p", "--label", "y"]
# The same discounts twice: as they are, and on a scale of their own.
RULES = {
    "plain": [f"--rule=off{share}=CASE WHEN is_new THEN {share} * p ELSE p END" for share in DISCOUNTS],
    "rescaled": [f"--rule=off{share}=100 * CASE WHEN is_new THEN {share} * p ELSE p END" for share in DISCOUNTS],
}


def world(instances: int, lefts: int, rng: np.random.Generator) -> pd.DataFrame:
    """Half of the right side is new, and its predictions are noisy. The others' are nearly right."""
    i, left, right = np.indices((instances, lefts, SIDE)).reshape(3, -1)
    is_new, y = right < SIDE // 2, rng.beta(4, 4, len(i))
    p = np.clip(y + rng.normal(size=len(i)) * np.where(is_new, 0.3, 0.02), 0, 1)
    return pd.DataFrame({"i": i, "l": left, "r": right, "is_new": is_new, "p": p, "y": y})


def realised(edges: pd.DataFrame, lefts: int, discount: float) -> float:
    weights = np.where(edges["is_new"], discount * edges["p"], edges["p"]).reshape(-1, lefts, SIDE)
    labels = edges["y"].to_numpy().reshape(-1, lefts, SIDE)
    totals = [y[linear_sum_assignment(own, maximize=True)].sum() for own, y in zip(weights, labels, strict=True)]
    return float(np.mean(totals))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    flags = parser.parse_args()
    flags.scratch.mkdir(parents=True, exist_ok=True)
    old, new, model, out = (flags.scratch / name for name in ("old.parquet", "new.parquet", "m.json", "out.parquet"))
    settings = {
        "by and rules": ["--by", "is_new", *RULES["plain"]],
        "rules": RULES["plain"],
        "rescaled": RULES["rescaled"],
    }
    figures = []
    for lefts in (SIDE, SIDE // 2):
        rng = np.random.default_rng(lefts)
        fresh = world(10_000, lefts, rng)
        fresh.drop(columns="y").to_parquet(new, index=False)
        plain, rule = realised(fresh, lefts, 1), max(realised(fresh, lefts, share) for share in DISCOUNTS)
        for instances in [200, 2000] * flags.runs:
            world(instances, lefts, rng).to_parquet(old, index=False)
            for name, more in settings.items():
                levelset("match", "--input", old, *ROLES, *more, "--model", model)
                levelset("apply", "--input", new, "--model", model, "--output", out, "--overwrite")
                ours = fresh["y"][pd.read_parquet(out)["matched"]].sum() / 10_000
                case = {"shape": f"{lefts} x {SIDE}", "instances": instances, "flags": name}
                figures.append(
                    case | {"plain": plain, "rule": rule, "ours": ours, "closed": (ours - plain) / (rule - plain)}
                )
    cases = pd.DataFrame(figures).groupby(list(case), sort=False)
    print(cases.mean().assign(least_closed=cases["closed"].min()).round(3).to_string())


if __name__ == "__main__":
    main()
