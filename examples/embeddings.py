"""Judge embeddings with a kNN probe: do rows of one class lie close together?

    python embeddings.py vectors.npy labels.npy    # your own, one row per item
    python embeddings.py                           # scikit-learn's digits, embedded three ways

The probe learns nothing, so its accuracy measures the embedding alone.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GroupShuffleSplit
from sklearn.random_projection import GaussianRandomProjection

from nearkin import KNeighborsClassifier, plot

own = len(sys.argv) > 1
X, y = map(np.load, sys.argv[1:]) if own else load_digits(return_X_y=True)

# Copies of a row stay on one side, or the probe would be paid for finding them.
item = np.unique(X, axis=0, return_inverse=True)[1]
train, test = next(GroupShuffleSplit(test_size=0.25, random_state=0).split(X, y, item))

if own:
    embeddings = {"your vectors": X}
else:
    embeddings = {
        "8 random directions": GaussianRandomProjection(8, random_state=0).fit_transform(X),
        "8 principal components": PCA(8).fit(X[train]).transform(X),
        "32 principal components": PCA(32).fit(X[train]).transform(X),
    }

size = (5 * len(embeddings), 4)
figure, axes = plt.subplots(1, len(embeddings), figsize=size, sharey=True, layout="constrained")
for (name, vectors), ax in zip(embeddings.items(), np.ravel(axes), strict=True):
    # The usual protocol: 20 cosine neighbours, each weighing exp(similarity / 0.07).
    probe = KNeighborsClassifier(20, metric="cosine", weights="softmax", temperature=0.07)
    probe.fit(vectors[train], y[train])
    print(f"{name}: {probe.score(vectors[test], y[test]):.3f}")
    plot.score_by_k(probe, vectors[test], y[test], ax=ax).set_title(name)

figure.savefig("embeddings.png")
print("wrote embeddings.png")
