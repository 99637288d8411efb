"""How often `monitor` fails an ordinary night, and a night with a planted fault.

Each night is judged with the 56 days before it as input. It is then judged again with one of the faults, in turn.
Real logs are Parquet files with `day`, `p` and `late`, and the columns to make groups of. Three simulated logs follow.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import levelset

HISTORY = 56
FIRST_NIGHT = 14
LARGE_SHARE = 0.03
ROLES = ["day", "p", "late"]

Fault = Callable[[pd.DataFrame, "pd.Series[bool]", np.random.Generator], pd.DataFrame]
FAULTS: dict[str, Fault] = {
    "a group's odds times 1.5": lambda rows, group, _: rows.assign(p=rows.p.mask(group, 3 * rows.p / (2 + rows.p))),
    "a group gone": lambda rows, group, _: rows[~group],
    "60% of labels lost": lambda rows, _, rng: rows.assign(late=rows.late.mask(rng.random(len(rows)) < 0.6)),
}


def simulated(shock: float, log_odds: float, seed: int) -> pd.DataFrame:
    """140 days of a growing log with quiet weekends. Each day, and each shop in it, has a shock with heavy tails."""
    rng, days = np.random.default_rng(seed), np.arange(140)
    sizes = 3000 * np.exp(0.004 * days + 0.1 * rng.standard_normal(len(days))) * np.where(days % 7 < 2, 0.6, 1)
    day = np.repeat(days, sizes.astype(int))
    shares = 1 / np.arange(1, 21)
    shop = rng.choice(20, len(day), p=shares / shares.sum())
    logit = log_odds + 0.5 * rng.standard_normal(len(day)) + 0.3 * rng.standard_normal(20)[shop]
    luck = shock * (rng.standard_t(4, len(days))[day] + rng.standard_t(4, (len(days), 20))[day, shop])
    columns = {
        "day": np.datetime64("2024-01-06") + day,
        "shop": np.char.add("s", shop.astype(str)),
        "device": rng.choice(list("abcde"), len(day)),
        "p": 1 / (1 + np.exp(-logit)),
        "late": rng.random(len(day)) < 1 / (1 + np.exp(-logit - luck)),
    }
    return pd.DataFrame(columns)


def backtest(title: str, log: pd.DataFrame, every: int, scratch: Path) -> None:
    log = log.assign(day=pd.to_datetime(log.day), late=log.late.astype(float))
    by = [column for column in log.columns if column not in ROLES]
    # Faults are planted in a large group of a text column that does not follow the calendar.
    large = [
        (column, value)
        for column in by
        if pd.api.types.is_string_dtype(log[column]) and log.groupby("day")[column].nunique().max() > 1
        for value, share in log[column].value_counts(normalize=True).items()
        if share >= LARGE_SHARE
    ]

    def alarms(night: pd.DataFrame) -> list[str]:
        night.to_parquet(scratch / "night.parquet", index=False)
        flags = ["--time", "day", "--label", "late", "--prediction", "p", "--by", ",".join(by)]
        return [alarm["name"] for alarm in levelset("monitor", "--input", scratch, *flags).summary["alarms"]]

    rng, days = np.random.default_rng(0), np.sort(log.day.unique())
    runs: Counter[str] = Counter()
    hits: Counter[str] = Counter()
    for turn, at in enumerate(range(FIRST_NIGHT, len(days), every)):
        history = log[log.day.between(days[max(at - HISTORY, 0)], days[at - 1])]
        history.to_parquet(scratch / "history.parquet", index=False)
        night, (column, value) = log[log.day == days[at]], large[rng.integers(len(large))]
        fault = list(FAULTS)[turn % len(FAULTS)]
        named = alarms(FAULTS[fault](night, night[column] == value, rng))
        results = {"ordinary": bool(alarms(night)), fault: bool(named)}
        if "group" in fault:
            results["the group is named"] = f"{column} = {value}" in named
        runs.update(results.keys())
        hits.update(kind for kind, is_hit in results.items() if is_hit)
    cells = [f"{hits[kind]} of {runs[kind]}" for kind in ["ordinary", *FAULTS, "the group is named"]]
    print("|", " | ".join([title, *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--every", type=int, default=1, help="judge one night in this many")
    parser.add_argument("--no-simulated", action="store_true")
    arguments = parser.parse_args()
    logs = {path.stem: pd.read_parquet(path) for path in arguments.logs}
    if not arguments.no_simulated:
        kinds = {"no shocks": (0.0, -1.0), "shocks": (0.25, -1.0), "shocks, rare events": (0.1, -5.0)}
        logs |= {f"simulated: {kind}": simulated(*kinds[kind], seed) for seed, kind in enumerate(kinds, 100)}
    print("| log | ordinary nights that fail |", " | ".join(FAULTS), "| the group is named |")
    print("|---" * (len(FAULTS) + 3) + "|")
    for title, log in logs.items():
        with tempfile.TemporaryDirectory() as scratch:
            backtest(title, log, arguments.every, Path(scratch))


if __name__ == "__main__":
    main()
