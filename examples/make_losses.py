"""Print made-up daily losses of trading books as CSV, with the risk figures of a model that takes them for Gaussian.

The model knows each book's volatility in calm markets. It misses that credit has heavy tails, and that stress widens equities.
"""

import math
import random
from statistics import NormalDist

TAU = 0.975
QUANTILE = NormalDist().inv_cdf(TAU)
SHORTFALL = NormalDist().pdf(QUANTILE) / (1 - TAU)

rng = random.Random(1)
print("day,desk,regime,loss,var,es")
for day in range(2500):
    regime = "stress" if day // 50 % 5 == 3 else "calm"
    for desk in ("rates", "credit", "equities"):
        for book in range(20):
            volatility, shock = 1 + book / 10, rng.gauss(0, 1)
            if desk == "credit":
                shock *= math.sqrt(2 / rng.gammavariate(2, 2))  # Student's t with 4 degrees of freedom, and variance 1
            if desk == "equities" and regime == "stress":
                shock *= 1.6
            print(day, desk, regime, *(f"{volatility * value:.4f}" for value in (shock, QUANTILE, SHORTFALL)), sep=",")
