"""Predict diabetes: look, clean, scale and tune, and see how repeated rows fake a good score.

python diabetes.py diabetes.csv    # the usual Pima columns, with Outcome
python diabetes.py                 # a synthetic table with the same faults
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
from pyarrow import csv
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, plot

NEVER_ZERO = ["Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"]


def synthetic_table():
    """Return 2,000 rows drawn from 750 made-up ones, with zeros in place of missing values."""
    random = np.random.default_rng(0)
    names = [*NEVER_ZERO, "Age"]
    scores = random.normal(size=(750, len(names)))
    values = np.exp(scores * [0.25, 0.16, 0.35, 0.7, 0.2, 0.3]) * [118, 72, 28, 125, 32, 33]
    values[random.random(values.shape) < [0.01, 0.05, 0.3, 0.48, 0.02, 0]] = 0
    risk = scores @ [1.2, 0, 0, 0, 0.7, 0.4] - 0.9 + random.logistic(size=750)
    columns = dict(zip(names, values.round().T, strict=True)) | {"Outcome": (risk > 0).astype(int)}
    return pa.table(columns).take(random.integers(750, size=2000))


source = sys.argv[1] if len(sys.argv) > 1 else "SYNTHETIC data, not real patients"
table = csv.read_csv(source) if len(sys.argv) > 1 else synthetic_table()
names = [name for name in table.column_names if name != "Outcome"]
X = np.column_stack([table[name] for name in names]).astype(float)
y = table["Outcome"].to_numpy()

# Look.
patient = np.unique(X, axis=0, return_inverse=True)[1]
print(f"{source}: {len(X)} rows")
print("repeated rows:", len(X) - patient.max() - 1)

# Clean: nobody has a glucose of zero, so a zero stands for "not measured".
for name in NEVER_ZERO:
    column = X[:, names.index(name)]
    print(f"zeros in {name}: {np.sum(column == 0)}")
    column[column == 0] = np.nan

# Scale and tune as usual. A random split puts copies of a patient on both sides, so k = 1 wins.
recipe = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), KNeighborsClassifier())
usual = GridSearchCV(recipe, {"kneighborsclassifier__n_neighbors": [1, 3, 5, 9, 15, 25]})
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
usual.fit(X_train, y_train)
print("usual k:", usual.best_estimator_[-1].n_neighbors)
print(f"usual accuracy, with the leak: {usual.score(X_test, y_test):.3f}")

# The honest test keeps all copies of a patient on one side.
train, test = next(GroupShuffleSplit(test_size=0.3, random_state=0).split(X, y, patient))
usual.fit(X[train], y[train])
print(f"usual accuracy, on new patients: {usual.score(X[test], y[test]):.3f}")

# nearkin fills gaps, scales and tunes by itself, and keeps copies together while it does.
features = pa.table(dict(zip(names, X.T, strict=True)))
model = KNeighborsClassifierCV().fit(features.take(train), y[train])
print("nearkin k:", model.best_params_["n_neighbors"])
print(f"nearkin's own estimate: {model.best_score_:.3f}")
print(f"nearkin accuracy, on new patients: {model.score(features.take(test), y[test]):.3f}")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
left.hist(table["Insulin"].to_numpy(), bins=40, color="grey")
left.set(xlabel="Insulin as given: the spike at zero is missing data", ylabel="rows")
plot.score_by_k(model, ax=middle)
plot.column_weights(model, ax=right)
figure.suptitle(source, parse_math=False)
figure.savefig("diabetes.png")
print("wrote diabetes.png")
