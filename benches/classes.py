"""Class probabilities: test loss and LCE beside probmetrics, and a fit's time and memory as rows and classes grow.

The tables are NAME.fit.parquet and NAME.test.parquet, with `label`, `p_0` and so on, and an `embedding` or features.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import levelset
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def matrix(table: pa.Table, prefix: str, classes: int) -> Floats:
    return np.column_stack([table[f"{prefix}_{at}"].to_numpy() for at in range(classes)]).astype(float)


def peer(name: str, old: pa.Table, new: pa.Table, classes: int) -> Floats:
    import torch

    # A dependency of probmetrics compiles two functions with this, which PyTorch 2.16 lacks. They also run as they are.
    vars(torch.jit).setdefault("script", lambda function: function)
    from probmetrics.calibrators import get_calibrator

    floored = [softmax(np.log(np.maximum(matrix(own, "p", classes), 1e-12))) for own in (old, new)]
    calibrator = get_calibrator(name).fit(floored[0], old["label"].to_numpy().astype(np.int64))
    return np.asarray(calibrator.predict_proba(floored[1]), dtype=float)


def quality(tables: Path, scratch: Path, has_peer: bool) -> None:
    print("| table | method | test log loss | LCE | seconds |\n|---|---|--:|--:|--:|")
    for path in sorted(tables.glob("*.fit.parquet")):
        name = path.name.split(".")[0]
        old, new = pq.read_table(path), pq.read_table(tables / f"{name}.test.parquet")
        classes = sum(column.startswith("p_") for column in old.column_names)
        others = [
            own for own in old.column_names if own not in ("id", "label", "embedding") and not own.startswith("p_")
        ]
        embedding = ["--embedding", "embedding" if "embedding" in old.column_names else f"[{', '.join(others)}]"]
        logged = ["--label", "label", *(f"--class-probability={at}=p_{at}" for at in range(classes))]
        outputs = {"input": (matrix(new, "p", classes), 0.0)}
        for method in ["temp-scaling", "sms"] * has_peer:
            start = time.perf_counter()
            outputs[f"probmetrics {method}"] = (peer(method, old, new, classes), time.perf_counter() - start)
        groups = ["--by", ",".join(others), *embedding * ("embedding" in old.column_names)]
        runs = {"no groups": [], "span": groups, "auto": [*groups, "--method", "auto"]}
        runs |= {method: [*embedding, "--method", method] for method in ("local", "quantized")}
        for method, flags in runs.items():
            model, output = scratch / "classes.json", scratch / "applied.parquet"
            seconds = levelset("fit", "--input", path, *logged, *flags, "--model", model).seconds
            levelset(
                "apply", "--input", tables / f"{name}.test.parquet", "--model", model, "--output", output, "--overwrite"
            )
            outputs[method] = (matrix(pq.read_table(output), "calibrated", classes), seconds)
        for method, (chances, seconds) in outputs.items():
            columns = {own: new[own] for own in new.column_names} | {f"p_{at}": chances[:, at] for at in range(classes)}
            pq.write_table(pa.table(columns), scratch / "judged.parquet")
            audit = levelset("audit", "--input", scratch / "judged.parquet", *logged, *embedding).summary
            loss = -np.log(np.maximum(chances[np.arange(len(new)), new["label"].to_numpy()], 1e-12)).mean()
            print(f"| {name} | {method} | {loss:.4f} | {audit['lce']:.5f} | {seconds:.1f} |", flush=True)


def logs(scratch: Path, rows: int, classes: int, countries: int) -> Path:
    """Too sharp on one device, and off for one class in each country. `click` and `p_0` are one class against the rest."""
    folder = scratch / f"classes-{rows}-{classes}-{countries}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng, count = np.random.default_rng(0), min(rows, 10_000_000 // classes)
        effects = rng.uniform(-1, 1, countries)
        for part in range(rows // count):
            country, device, tier = (rng.integers(values, size=count) for values in (countries, 4, 3))
            logits = 3 * rng.normal(size=(count, classes))
            truth = logits * np.where(device == 0, 0.6, 0.9)[:, None]
            truth[np.arange(count), country % classes] += effects[country]
            label = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
            columns = {
                name: np.char.add(name[0], own.astype(str))
                for name, own in [("country", country), ("device", device), ("tier", tier)]
            }
            columns |= {f"p_{at}": own for at, own in enumerate(softmax(logits).astype(np.float32).T)}
            table = pa.table({**columns, "label": label.astype(np.int16), "click": (label == 0).astype(np.int8)})
            pq.write_table(table, folder / f"{part}.parquet", row_group_size=125_000)
        (folder / "_SUCCESS").touch()
    return folder


def growth(scratch: Path) -> None:
    print("| rows | classes | countries | seconds | MB | seconds for one probability |\n|--:|--:|--:|--:|--:|--:|")
    for rows, classes, countries in [
        (10**6, 10, 40),
        (10**7, 10, 40),
        (10**6, 100, 40),
        (10**6, 100, 4000),
        (10**5, 1000, 40),
    ]:
        common = ["fit", "--input", logs(scratch, rows, classes, countries), "--by", "country,device,tier"]
        common += ["--model", scratch / "classes.json"]
        logged = ["--label", "label", *(f"--class-probability={at}=p_{at}" for at in range(classes))]
        pairs = [
            (levelset(*common, *logged), levelset(*common, "--label", "click", "--prediction", "p_0")) for _ in range(3)
        ]
        many, one = (statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True))
        print(
            f"| {rows:,} | {classes} | {countries} | {many:.1f} | {pairs[0][0].peak_megabytes:.0f} | {one:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--tables", type=Path, help="measure loss on these, in place of time and memory")
    parser.add_argument("--no-peer", action="store_true")
    flags = parser.parse_args()
    flags.scratch.mkdir(parents=True, exist_ok=True)
    if flags.tables:
        quality(flags.tables, flags.scratch, not flags.no_peer)
    else:
        growth(flags.scratch)


if __name__ == "__main__":
    main()
