"""The `anomaly` commands: beside PyOD and pythresh, against known truths, and at size.

`--data FOLDER` has real tables as Parquet, each with `id`, `label` (1 is an anomaly), features `x_0` and so on, and four
detectors' scores: `s_forest`, `s_knn`, `s_lof` and `s_gauss`. The parts `context` and `size` need none.
"""

import argparse
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from common import levelset
from numpy.typing import NDArray
from pyod.models.base import BaseDetector
from pythresh.thresholds.filter import FILTER
from pythresh.thresholds.gamgmm import GAMGMM
from pythresh.thresholds.iqr import IQR
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

SCORES = ["s_forest", "s_knn", "s_lof", "s_gauss"]
Tables = dict[str, pd.DataFrame]
Floats = NDArray[np.float64]


def fitted(scratch: Path, command: str, rows: pd.DataFrame, *flags: object) -> dict[str, Any]:
    rows.to_parquet(scratch / "fit.parquet", index=False)
    run = levelset("anomaly", command, "--input", scratch / "fit.parquet", "--model", scratch / "model.json", *flags)
    return run.summary | {"seconds": run.seconds}


def applied(scratch: Path, rows: pd.DataFrame) -> pd.DataFrame:
    new, out = scratch / "new.parquet", scratch / "out.parquet"
    rows.to_parquet(new, index=False)
    levelset("apply", "--input", new, "--model", scratch / "model.json", "--output", out, "--overwrite")
    return pd.read_parquet(out)


def features_of(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name.startswith("x_")]


def show(figures: pd.DataFrame, digits: int = 3) -> None:
    print(pd.concat([figures, figures.mean().to_frame("mean").T]).round(digits).to_string(), flush=True)


class Logged(BaseDetector):  # type: ignore[misc]
    """A detector whose score is its one feature."""

    def __init__(self, contamination: float) -> None:
        super().__init__(contamination=contamination)

    def fit(self, scores: Floats) -> "Logged":
        self.decision_scores_ = scores
        self._process_decision_scores()
        return self

    def decision_function(self, scores: Floats) -> Floats:
        return scores


def agreement(scratch: Path, tables: Tables, _: argparse.Namespace) -> None:
    """Fitted on the even rows, and applied to all."""
    cases = [
        (table[name].to_numpy(float), share) for table in tables.values() for name in SCORES for share in (0.02, 0.1)
    ]
    cases.append((np.random.default_rng(0).lognormal(size=60_000), 0.05))
    figures = []
    for scores, share in cases:
        summary = fitted(
            scratch, "threshold", pd.DataFrame({"s": scores[::2]}), "--score", "s", "--contamination", share
        )
        ours, peer = applied(scratch, pd.DataFrame({"s": scores})), Logged(share).fit(scores[::2])
        flags, (rate, _bound, cost) = peer.predict_with_rejection(scores, c_r=share, return_stats=True)
        figures.append(
            {
                "rows": len(scores),
                "other abstain": (ours["abstain"] != (flags == -2)).sum(),
                "other anomaly": (ours["anomaly"] != peer.predict(scores)).sum(),
                "confidence": np.abs(ours["confidence"] - np.abs(2 * peer.predict_confidence(scores) - 1)).max(),
                "expected_abstention": abs(summary["expected_abstention"] - rate),
                "cost_bound": abs(summary["cost_bound"] - cost),
            }
        )
    frame = pd.DataFrame(figures)
    print(f"In {len(cases)} fits:\n{frame.iloc[:, :3].sum().to_string()}")
    print(f"The largest differences:\n{frame.iloc[:, 3:].max().to_string()}")


def contamination(scratch: Path, tables: Tables, flags: argparse.Namespace) -> None:
    """GAMGMM is the method's authors' code. It gets 1,500 rows, 20 components and five seeds."""
    estimates, details = {}, {}
    for name, table in tables.items():
        summary = fitted(scratch, "threshold", table, *(f"--score={score}" for score in SCORES))
        scores, (lower, upper) = table[SCORES].to_numpy(float), summary["contamination"]["interval"]
        details[name] = {"truth": table["label"].mean(), "lower": lower, "upper": upper, "seconds": summary["seconds"]}
        own = {"levelset": summary["contamination"]["mean"]}
        own |= {type(peer).__name__: np.mean(peer.eval(scores)) for peer in (IQR(), FILTER())}
        for seed in range(1, 1 if flags.quick else 6):
            peer = GAMGMM(K=20, gamma_lim=0.25, steps=10, random_state=seed)
            own[f"GAMGMM {seed}"] = np.mean(peer.eval(scores[:1500]))
        estimates[name] = own
    frame, more = pd.DataFrame(estimates).T, pd.DataFrame(details).T
    show(frame.join(more))
    print(f"Mean distance from the truth:\n{frame.sub(more['truth'], axis=0).abs().mean().round(4).to_string()}")


def heteroscedastic(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Only 2% of rows have an `x` above 3, and `noise` says nothing."""
    x = np.where(rng.random(rows) < 0.02, rng.uniform(3, 6, rows), rng.uniform(-3, 3, rows))
    shop, z = rng.integers(0, 3, rows), rng.normal(size=rows)
    y = 3 * np.sin(1.5 * x) + x + 2 * shop + z * np.exp(0.6 * np.cos(x) - 0.4 * shop)
    return pd.DataFrame({"x": x, "shop": np.array(list("abc"))[shop], "noise": rng.normal(size=rows), "y": y, "z": z})


def context(scratch: Path, _: Tables, flags: argparse.Namespace) -> None:
    figures = {}
    for rows, spoilt in [(1000, 0), (5000, 0), (100_000, 0), (5000, 0.02)]:
        runs = []
        for seed in range(1 if flags.quick else 3):
            rng = np.random.default_rng(seed)
            old = heteroscedastic(rows, rng)
            old.loc[rng.random(rows) < spoilt, "y"] += 100
            summary = fitted(scratch, "context", old, "--value", "y", "--by", "x,shop,noise")
            new = applied(scratch, heteroscedastic(10_000, rng))
            width = new["normalcy_upper"] - new["normalcy_lower"]
            runs.append(
                {
                    "correlation": new["normalcy"].corr(new["z"]),
                    "held": new["z"].between(new["normalcy_lower"], new["normalcy_upper"]).mean(),
                    "width, dense": width[new["x"] < 3].mean(),
                    "width, sparse": width[new["x"] > 3].mean(),
                    "seconds": summary["seconds"],
                }
            )
        figures[f"{rows} rows, {spoilt:.0%} spoilt"] = pd.DataFrame(runs).mean()
    print(pd.DataFrame(figures).T.round(4).to_string())


def labelling(scratch: Path, table: pd.DataFrame, strategy: str, seed: int) -> dict[str, float]:
    """20 rounds of 10 labels on two thirds of the rows, judged on the rest. The costs are 1, 1 and 0.1."""
    rng = np.random.default_rng(seed)
    table = table.assign(id=rng.choice(10**9, len(table), replace=False)).sample(frac=1, random_state=seed)
    pool, test = table[len(table) // 3 :], table[: len(table) // 3]
    state, asked, labels = scratch / "state", scratch / "asked.parquet", scratch / "labels.parquet"
    shutil.rmtree(state, ignore_errors=True)
    pool.to_parquet(scratch / "pool.parquet", index=False)
    flags: list[object] = ["--input", scratch / "pool.parquet", "--features", ",".join(features_of(table))]
    flags += ["--score", SCORES[0], "--row-id", "id", "--state", state, "--strategy", strategy]
    flags += ["--model", scratch / "model.json", "--output", asked, "--overwrite"]
    answers: list[pd.DataFrame] = []
    for _ in range(20):
        levelset("anomaly", "label", *flags, *(["--labels", labels] if answers else []))
        answers.append(pd.read_parquet(asked, columns=["id", "label"]))
        pd.concat(answers).to_parquet(labels, index=False)
    levelset("anomaly", "label", *flags, "--labels", labels)
    new = applied(scratch, test)
    figures = {strategy: np.where(new["abstain"], 0.1, new["anomaly"] != new["label"]).mean()}
    if strategy == "ballad" and new["label"].any():
        figures["AUC"] = roc_auc_score(new["label"], new["anomaly_probability"])
        figures["score's AUC"] = roc_auc_score(new["label"], new[SCORES[0]])
        figures["asked twice"] = pd.concat(answers)["id"].duplicated().sum()
    return figures


def label(scratch: Path, tables: Tables, flags: argparse.Namespace) -> None:
    runs = {
        (name, seed): {
            key: value
            for strategy in ("ballad", "active", "reject")
            for key, value in labelling(scratch, table, strategy, seed).items()
        }
        for name, table in tables.items()
        for seed in range(1 if flags.quick else 5)
    }
    frame = pd.DataFrame(runs).T
    show(frame.groupby(level=0).mean(), 4)
    for arm in ("active", "reject"):
        gap = (frame["ballad"] - frame[arm]).to_numpy()
        print(f"ballad's cost less {arm}'s: {gap.mean():+.4f} ± {gap.std(ddof=1) / len(gap) ** 0.5:.4f}")


def candidates(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
    """Real anomalies, copies of normal rows, and those anomalies moved 20 standard deviations in every feature."""
    real, features = table[table["label"] == 1], features_of(table)
    yield real.assign(kind="real")
    yield table[table["label"] == 0].sample(len(real), random_state=rng).assign(kind="copy")
    moves = 20 * table[features].std().to_numpy() * rng.choice([-1, 1], (len(real), len(features)))
    yield (real[features] + moves).assign(kind="far")


def rank(scratch: Path, tables: Tables, _: argparse.Namespace) -> None:
    """Half of the anomalies are known, and a forest learns from those. The others are the realistic candidates."""
    figures = {}
    for name, table in tables.items():
        features, rng = features_of(table), np.random.default_rng(0)
        train = table.drop(table.index[table["label"] == 1][::2])
        new = pd.concat(candidates(table.drop(train.index[train["label"] == 1]), rng))
        forest = RandomForestClassifier(random_state=0).fit(train[features], train["label"])
        new["p"] = forest.predict_proba(new[features])[:, 1]
        fitted(scratch, "rank", train, "--features", ",".join(features), "--label", "label", "--prediction", "p")
        new = applied(scratch, new[[*features, "p", "kind"]])
        figures[name] = {
            f"{column} over {other}": roc_auc_score(both["kind"] == "real", both[column])
            for column in ("quality", "p")
            for other in ("far", "copy")
            for both in [new[new["kind"].isin(["real", other])]]
        }
    print("The chance that a real anomaly outranks another candidate:")
    show(pd.DataFrame(figures).T)


def size(scratch: Path, _: Tables, flags: argparse.Namespace) -> None:
    logs, model, out = scratch / f"scores-{flags.rows}", scratch / "model.json", scratch / "flagged"
    if not logs.exists():
        score = "-ln(1 - hash(range) / 1.8446744073709556e19) + 8 * (range % 50 = 0)::int"
        rows = f"SELECT range AS id, {score} AS s FROM range({flags.rows})"
        duckdb.execute(f"COPY ({rows}) TO '{logs}' (FORMAT parquet, FILE_SIZE_BYTES '128MB')")
    common: list[object] = ["--input", logs, "--model", model, "--memory-limit", "1G"]
    for name, more in [("estimated", []), ("given", ["--contamination", 0.02])]:
        run = levelset("anomaly", "threshold", *common, "--score", "s", *more)
        share = run.summary["contamination"]["mean"]
        print(f"threshold, {name} {share:.4f}: {run.seconds:.1f} s, {run.peak_megabytes:.0f} MB", flush=True)
    run = levelset("apply", *common, "--output", out, "--overwrite")
    counts = duckdb.execute(f"SELECT count(*), count_if(anomaly), count_if(abstain) FROM '{out}/*.parquet'").fetchone()
    print(f"apply: {run.seconds:.1f} s, {run.peak_megabytes:.0f} MB; rows, flagged and abstained: {counts}")
    shutil.rmtree(out)


def main() -> None:
    parts = {part.__name__: part for part in (agreement, contamination, context, label, rank, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--quick", action="store_true", help="one seed, and no GAMGMM")
    flags = parser.parse_args()
    flags.scratch.mkdir(parents=True, exist_ok=True)
    tables = {path.stem: pd.read_parquet(path) for path in sorted(flags.data.glob("*.parquet"))} if flags.data else {}
    if not tables and flags.part not in ("context", "size"):
        parser.error("this part needs --data")
    # The peers warn of their own fits.
    warnings.simplefilter("ignore")
    parts[flags.part](flags.scratch, tables, flags)


if __name__ == "__main__":
    main()
