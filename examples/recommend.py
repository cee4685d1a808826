"""Recommend items from user-item ratings, leaving out what each user has already seen.

    python examples/recommend.py [RATINGS.csv]

The file needs the columns user, item and rating. Without one, the ratings are synthetic.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import svds

import nearkin

N_RECOMMENDED, N_FACTORS, N_SIMILAR_USERS = 10, 12, 40
rng = np.random.default_rng(0)


def synthetic_ratings(n_users=1500, n_items=600):
    """Each user rates 40 items, mostly ones that suit their hidden tastes."""
    liking = rng.normal(size=(n_users, 5)) @ rng.normal(size=(5, n_items))
    items = np.argsort(-(liking + rng.gumbel(size=liking.shape)), axis=1)[:, :40].ravel()
    users = np.arange(n_users).repeat(40)
    return users, items, np.clip(np.round(1.5 + 0.6 * liking[users, items]), 1, 5)


if len(sys.argv) > 1:
    table = nearkin.read(sys.argv[1], text=["user", "item"])
    users, items, ratings = (np.asarray(table[name]) for name in ("user", "item", "rating"))
else:
    users, items, ratings = synthetic_ratings()
user_names, users = np.unique(users, return_inverse=True)
item_names, items = np.unique(items, return_inverse=True)

# Hide one rating of each user, to see whether it comes back as a recommendation.
order = rng.permutation(len(users))
hidden = order[np.unique(users[order], return_index=True)[1]]
shape = (users.max() + 1, items.max() + 1)
seen = sp.csr_array((np.delete(ratings, hidden), np.delete([users, items], hidden, 1)), shape)

# Factor the ratings. An item's score for a user is then the inner product of their vectors.
user_vectors, strengths, item_vectors = svds(seen, N_FACTORS, random_state=0)
catalogue = nearkin.NearestNeighbors(n_neighbors=N_RECOMMENDED, metric="inner_product")
catalogue.fit(item_vectors.T)
by_factors = catalogue.kneighbors(user_vectors * strengths, exclude=seen, return_distance=False)

# Or add up the ratings of each user's most similar other users.
alike = nearkin.kneighbors_graph(seen, N_SIMILAR_USERS, metric="cosine")
catalogue.fit(sp.eye_array(shape[1], format="csr"))  # Each item is then scored by its own total.
by_users = catalogue.kneighbors(alike @ seen, exclude=seen, return_distance=False)

catalogue.fit(seen.sum(axis=0)[:, None])
by_popularity = catalogue.kneighbors(np.ones((shape[0], 1)), exclude=seen, return_distance=False)

methods = {"most popular": by_popularity, "similar users": by_users, "factors": by_factors}
hits = {name: (found == items[hidden, None]).any(axis=1).mean() for name, found in methods.items()}
for name, share in hits.items():
    print(f"{name}: the hidden item is in the top {N_RECOMMENDED} for {share:.0%} of users")
print(f"For user {user_names[0]}: items {item_names[by_factors[0]].tolist()}")

figure, ax = plt.subplots(figsize=(6, 2.4), layout="constrained")
ax.bar_label(ax.barh(list(hits), list(hits.values()), color="#14787d"), fmt="{:.0%}", padding=3)
ax.set(title=f"Users whose hidden item is in their top {N_RECOMMENDED}", xticks=[])
ax.spines[["top", "right", "bottom"]].set_visible(False)
figure.savefig("recommend.png", dpi=150)
