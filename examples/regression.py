"""Regression on one column: the error against k, beside linear regression. The data is synthetic.

A line wins when the truth is a line. Nearest neighbours win when it bends.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split

from nearkin import KNeighborsRegressorCV, plot

random = np.random.default_rng(0)
X = random.uniform(-3, 3, (600, 1))
truths = {"straight": 0.6 * X[:, 0], "bent": 0.6 * X[:, 0] + np.sin(2 * X[:, 0])}

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
for (name, truth), (left, right) in zip(truths.items(), axes, strict=True):
    y = truth + random.normal(0, 0.3, len(truth))
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

    # Plain means, so that only k is chosen, and on the training rows alone.
    model = KNeighborsRegressorCV(weights="uniform", scaling="none").fit(X_train, y_train)
    line = LinearRegression().fit(X_train, y_train)
    knn_error = mean_squared_error(y_test, model.predict(X_test))
    line_error = mean_squared_error(y_test, line.predict(X_test))
    print(f"{name}: k = {model.best_params_['n_neighbors']}")
    print(f"{name} kNN MSE: {knn_error:.3f}")
    print(f"{name} linear MSE: {line_error:.3f}")

    plot.regression_curve(model, ax=left).set_title(f"The truth is {name}")
    plot.score_by_k(model, X_test, y_test, scoring="neg_mean_squared_error", ax=right)
    right.axhline(line_error, color="grey", linestyle="--")
    right.annotate("linear regression", (2, line_error), (0, 4), textcoords="offset points")
    right.margins(y=0.1)

figure.savefig("regression.png")
print("wrote regression.png")
