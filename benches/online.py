"""`online`: each group's coverage under a shift, and its speed beside the same rule in Python with NumPy."""

import argparse
import math
import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import Run, levelset
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Wholes = NDArray[np.int64]
TAU, LEVELS, HIGH = 0.9, 100, 100.0


def make_rows(path: Path, rows: int, seed: int, shuffled: bool = False) -> tuple[Wholes, Wholes, Floats]:
    """Three regions whose labels spread differently. Halfway, the spread of the last one doubles."""
    rng = np.random.default_rng(seed)
    region, tier = rng.integers(0, 3, rows), rng.integers(0, 4, rows)
    spread = np.array([5.0, 10.0, 8.0])[region] * np.where((region == 2) & (np.arange(rows) >= rows // 2), 2, 1)
    labels = np.minimum(rng.gamma(2.0, spread), HIGH)
    table = pa.table({"time": np.arange(rows), "region": region, "tier": tier, "y": labels})
    pq.write_table(table.take(rng.permutation(rows)) if shuffled else table, path)
    return region, tier, labels


def run(path: Path, *flags: object) -> tuple[Run, Floats]:
    """The run, and the column that it added."""
    output = path.with_name("online-output.parquet")
    files = ["--input", path, "--output", output, "--overwrite"]
    result = levelset("online", *files, "--order-by", "time", "--label", "y", "--range", f"0,{HIGH}", *flags)
    return result, pq.read_table(output, columns=result.summary["columns"]).column(0).to_numpy()


def quantile_by(columns: str) -> list[str]:
    return ["--property", f"quantile:{TAU}", "--by", columns, "--categorical", columns]


def numpy_rule(groups: Wholes, labels: Floats, seed: int) -> Floats:
    """The sign-change rule. Each row of `groups` lists the groups of one row."""
    grid = HIGH * np.arange(1, LEVELS + 1) / (LEVELS + 1)
    shape = (int(groups.max()) + 1, LEVELS)
    counts, sums, biases, losses = np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape[0])
    draws, played = np.random.default_rng(seed).random(len(labels)), np.empty(len(labels))
    for row, (members, label) in enumerate(zip(groups, labels.tolist(), strict=True)):
        past = losses[members]
        # One product gives every level's bias, which in NumPy is faster than a call for each probe.
        bias = np.exp((past - past.max()) / (TAU**2 * math.sqrt(row + 1))) @ biases[members]
        low, high = 0, LEVELS - 1
        if bias[low] >= 0:
            level = low
        elif bias[high] <= 0:
            level = high
        else:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if bias[middle] < 0 else (low, middle)
            level = low if draws[row] < bias[high] / (bias[high] - bias[low]) else high
        played[row] = grid[level]
        identified = float(label <= grid[level]) - TAU
        for group in members.tolist():
            losses[group] += identified * biases[group, level]
            counts[group, level] += 1
            sums[group, level] += identified
            biases[group, level] = 2 * sums[group, level] / (counts[group, level] + 1)
    return played


def coverage(path: Path, seeds: int) -> None:
    per_region = ["--per", "region", "--coverage", str(TAU)]
    methods = {
        "sign-change": quantile_by("region"),
        "minimax": quantile_by("region"),
        "bayes": per_region,
        "bayes-discounted": per_region,
    }
    found: dict[str, list[list[float]]] = {}
    for seed in range(seeds):
        region, _, labels = make_rows(path, 60_000, seed)
        fixed = np.array([np.quantile(labels[:10_000][region[:10_000] == k], TAU) for k in range(3)])
        bounds = {"fixed from the first 10,000 rows": fixed[region]}
        bounds["NumPy sign-change"] = numpy_rule(np.column_stack([np.full_like(region, 3), region]), labels, seed)
        bounds |= {name: run(path, "--method", name, *flags)[1] for name, flags in methods.items()}
        for name, bound in bounds.items():
            found.setdefault(name, []).append([float(np.mean((labels <= bound)[region == k])) for k in range(3)])
    print(f"| method | steady | steady | shifted | furthest from {TAU} in {seeds} runs |")
    for name, shares in found.items():
        means = " | ".join(f"{share:.4f}" for share in np.mean(shares, axis=0))
        print(f"| {name} | {means} | {np.abs(np.array(shares) - TAU).max():.4f} |", flush=True)


def speed(path: Path, rows: int, repeats: int) -> None:
    """levelset's time is its whole process. NumPy's is the loop alone, on rows that are in memory and in order."""
    print("| groups of a row | input | levelset | NumPy | ratio | levelset's peak memory |")
    for columns in ("region", "region,tier"):
        region, tier, labels = make_rows(path, rows, 0)
        members = [np.zeros_like(region), 1 + region, 4 + tier, 8 + region * 4 + tier]
        groups = np.column_stack(members[: 2 if columns == "region" else 4])
        start = time.perf_counter()
        numpy_rule(groups, labels, 0)
        theirs = time.perf_counter() - start
        for order in ("in order", "shuffled"):
            make_rows(path, rows, 0, shuffled=order == "shuffled")
            runs = [run(path, *quantile_by(columns))[0] for _ in range(repeats)]
            ours, peak = statistics.median(each.seconds for each in runs), max(each.peak_megabytes for each in runs)
            figures = f"{ours:.2f} s | {theirs:.1f} s | {theirs / ours:.0f} | {peak:.0f} MB"
            print(f"| {groups.shape[1]} | {order} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the timed runs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=10, help="for coverage")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    coverage(args.scratch / "online-rows.parquet", args.seeds)
    speed(args.scratch / "online-rows.parquet", args.rows, args.repeats)


if __name__ == "__main__":
    main()
