"""Predict sex from height and weight: see the three neighbours, then the five usual scores.

The thirteen rows are the toy table that kNN tutorials use, not measurements of anyone.
"""

from sklearn import metrics

from nearkin import KNeighborsClassifier, plot

men = [[158, 64], [170, 86], [183, 84], [191, 80]]
women = [[155, 49], [163, 59], [180, 67], [158, 54], [170, 67]]
model = KNeighborsClassifier(n_neighbors=3).fit(men + women, ["male"] * 4 + ["female"] * 5)

query = [155, 70]
why = model.explain([query])
print(f"{query[0]} cm and {query[1]} kg: {why.predictions[0]}")
for distance, label in zip(why.distances[0], why.targets[0], strict=True):
    print(f"  {label} at distance {distance:.1f}")

actual = ["male", "male", "female", "female"]
predicted = model.predict([[168, 65], [180, 96], [160, 52], [169, 67]])
print(f"accuracy: {metrics.accuracy_score(actual, predicted):.3f}")
print(f"precision: {metrics.precision_score(actual, predicted, pos_label='male'):.3f}")
print(f"recall: {metrics.recall_score(actual, predicted, pos_label='male'):.3f}")
print(f"F1: {metrics.f1_score(actual, predicted, pos_label='male'):.3f}")
print(f"MCC: {metrics.matthews_corrcoef(actual, predicted):.3f}")

ax = plot.neighbours(model, query)
ax.set(xlabel="height (cm)", ylabel="weight (kg)", aspect="equal")
ax.figure.savefig("height_weight.png")
print("wrote height_weight.png")
