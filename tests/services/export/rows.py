"""A table with the names and values that break generated SQL."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa

SHOPS = [
    *["north", "süd", "", "nan", "NaN", "it's", 'say "hi"', "back\\slash", "line\nbreak", "north ", "NORTH", "😀"],
    *["'); DROP TABLE logs; --", "${env:HOME}", "{% endraw %}{{ x }}", "50%", None],
]
CLASSES = ["it's", "{{ x }}", "a, b"]
NUMERALS = [
    "1",
    "01",
    "1.0",
    "2",
    "002.50",
    "-02.5",
    "1.10",
    "1.1",
    "10",
    "0.0",
    "1.",
    "1e1",
    "True",
    "false",
    "x1",
    "1\n",
]
ODD = 'it\'s "odd" `really`'


def make(count: int, seed: int, is_new: bool = False) -> pa.Table:
    """New rows have unseen values, extreme and missing predictions, and some codes in another type."""
    rng = np.random.default_rng(seed)

    def gaps(values: np.ndarray) -> pa.Array:
        return pa.array(np.where(rng.random(count) < 0.05, np.nan, values), mask=rng.random(count) < 0.05)

    shop, code, size = rng.integers(len(SHOPS), size=count), rng.integers(5, size=count), rng.integers(4, size=count)
    age, score, flag = rng.uniform(18, 80, count), rng.normal(size=count), rng.random(count) < 0.4
    clicks, views = rng.integers(-3, 9, count), rng.integers(0, 6, count)
    odd, day = rng.integers(3, size=count), rng.integers(6, size=count)
    effect = np.sin(3 * shop) + 0.4 * (code - 2) + 0.8 * flag + (age - 50) / 30 + np.cos(2 * day) + 0.7 * (odd - 1)
    effect += 0.5 * score + 0.5 * (size - 1.5) + 0.9 * (clicks > views) * (code % 2)
    logit = rng.normal(size=count)
    p, amount = 1 / (1 + np.exp(-logit)), np.exp(2 + logit / 2)
    spend = amount * np.exp(0.3 * effect + rng.normal(size=count) * (0.2 + 0.3 * flag))
    shops, spread = [SHOPS[index] for index in shop], rng.uniform(1, 9, count)
    if is_new:
        shops[::23] = ["unseen"] * len(shops[::23])
        p[:7], amount[:7] = [0, 1, 1e-300, 0.5, 1.5, -1, np.inf], [0, -5, 1e30, 1e-30, 1, np.inf, -np.inf]
        p[17:19] = [1 + 1e-7, -1e-7]
        age[7:13], spread[13:17] = [np.inf, -np.inf, 30, 40, 50, 60], [0, -1, 1e9, np.inf]
    chances = rng.dirichlet([1, 1, 1], count).round(2)
    leaning = chances + 0.01 + 0.8 * np.eye(3)[shop % 3] * flag[:, None]
    kind = (rng.random(count)[:, None] * leaning.sum(axis=1, keepdims=True) > leaning.cumsum(axis=1)).sum(axis=1)
    if is_new:
        chances[:3] = [[0.5, 0.2, 0.2], [1.5, -0.5, 0], [1, 0, 0]]
    # Its clusters tell the effect, and so the label, and the kind.
    embedding = rng.normal(size=(count, 3)) / 2 + np.column_stack([effect, 2 * (kind == 0) * flag, code])
    vectors, listed = embedding.tolist(), chances.tolist()
    if is_new:
        vectors[20:23], listed[23:26] = [None, [1.0, 2.0], [1.0, None, 3.0]], [None, [0.5, 0.5], [1.0, None, 0.0]]
        vectors[26] = [1.0, np.inf, 3.0]
    start = datetime.datetime(2024, 1, 29, 9, 30)
    moments = [start + datetime.timedelta(days=int(days), hours=int(days)) for days in day]
    return pa.table(
        {
            "id": np.arange(count),
            "shop": shops,
            "select": pa.array(code.astype(float) if is_new else code, mask=rng.random(count) < 0.05),
            "größe": gaps(size / 2),
            "user:age": gaps(age),
            "model.score": gaps(score.astype(np.float32)),
            "Flag": [("TRUE" if one else "False") for one in flag] if is_new else flag,
            "is-new": pa.array(flag, mask=rng.random(count) < 0.05),
            ODD: [["a", "b", "c"][index] for index in odd],
            "a + b": code,
            "day": [moment.date() for moment in moments],
            "moment": moments,
            "padded": code if is_new else [f"0{one}" for one in code],
            "numeric": pa.array([Decimal(int(one)) for one in code], pa.decimal128(38, 9)),
            "numeral": [NUMERALS[index % len(NUMERALS)] for index in range(count)],
            "large": 12_345_678.0 + code,
            "huge": 2**53 + rng.integers(1000, size=count),
            "midnight": [datetime.datetime.combine(moment, datetime.time()) for moment in moments],
            "clicks": pa.array(clicks, mask=rng.random(count) < 0.05),
            "views": views,
            "logit": logit,
            "p": gaps(p),
            "amount": gaps(amount),
            "spread": gaps(spread),
            "tail": gaps(amount + spread - 2),
            "y": (rng.random(count) < 1 / (1 + np.exp(-logit - effect))).astype(int),
            "spend": spend,
            "vector": vectors,
            "chances": listed,
            "kind": [CLASSES[index] for index in kind],
            **{f"p{index}": gaps(chances[:, index]) for index in range(3)},
        }
    )
