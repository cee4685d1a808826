"""Link two shops' product lists, find the odd row in one of them, and fill its gaps.

The lists are generated, so the true pairs are known: the second shop has half of the first one's
products, worded its own way, and as many others.
"""

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa

import nearkin

rng = np.random.default_rng(0)
PRICES = {"kettle": 30, "toaster": 45, "blender": 80, "microwave": 150, "dishwasher": 500}
kinds = rng.choice(list(PRICES), 450)
brands = rng.choice(["Alder", "Birch", "Cedar", "Hazel", "Maple", "Rowan"], 450)
series = ["".join(letters) for letters in rng.choice(list("ABCDEFGHKLMPRSTX"), (450, 2))]
products = list(zip(brands, kinds, series, rng.integers(1000, 9999, 450), strict=True))
prices = np.array([PRICES[kind] for kind in kinds]) * rng.uniform(0.9, 1.1, 450)

our_prices = prices[:300].round(2)
our_prices[7] *= 100  # a lost decimal point
ours = pa.table(
    {
        "title": [f"{brand} {kind} {a}-{b}" for brand, kind, a, b in products[:300]],
        "kind": kinds[:300],
        "price": pa.array(our_prices, mask=np.arange(300) % 10 == 0),
    }
)
theirs = pa.table(
    {
        "item": [f"{kind} by {brand}, {a}{b}".upper() for brand, kind, a, b in products[150:]],
        "cost": (prices[150:] * 0.95).round(2),
    }
)

links = nearkin.link(ours, theirs, verbose=True)
is_true = links["left"].to_numpy() == links["right"].to_numpy() + 150
print(links.select(["left_title", "right_item", "probability"]).to_pylist()[0])
print(f"true links found: {is_true.sum()} of 150")
print(f"false links: {(~is_true).sum()}")

odd = nearkin.outliers(ours)
print(f"oddest row: {odd['row'][0]}, for its {odd['column'][0]}")
print(f"gaps left: {nearkin.fill(ours)['price'].null_count}")

nearest = nearkin.similar(ours, theirs, k=1)["distance"].to_numpy()
plt.hist([nearest[:150], nearest[150:]], 30, stacked=True, label=["has a partner", "has none"])
plt.gca().set(xlabel="distance to the nearest of our products", ylabel="their products")
plt.legend()
plt.savefig("records.png")
print("wrote records.png")
