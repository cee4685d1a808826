"""Recognise handwritten digits: choose k, report the scores, look at predictions, try a new one.

The images are scikit-learn's copy of the UCI optical digits (E. Alpaydin and C. Kaynak).
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split

from nearkin import KNeighborsClassifierCV, plot

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

# k, the metric and the rest are chosen on the training rows alone.
model = KNeighborsClassifierCV().fit(X_train, y_train)
predicted = model.predict(X_test)
print("chosen:", model.best_params_)
print(f"test accuracy: {np.mean(predicted == y_test):.3f}")
print(classification_report(y_test, predicted))

# A new digit needs the size and the range of the training images: 8 x 8, from 0 to 16.
drawing = [
    " +####+ ",
    " +++##+ ",
    "    ##  ",
    "  +###+ ",
    "  +##+  ",
    "   ##   ",
    "  +#+   ",
    "  ##    ",
]
digit = [{" ": 0, "+": 8, "#": 16}[mark] for mark in "".join(drawing)]
print("the new digit is a", model.predict([digit])[0])

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
plot.score_by_k(model, ax=axes[0, 0])
plot.confusion_matrix(y_test, predicted, ax=axes[0, 1])
plot.images(X_test[:32], predicted[:32], ax=axes[1, 0]).set_title("Predictions")
plot.neighbour_images(model, [digit], ax=axes[1, 1])
figure.savefig("digits.png")
print("wrote digits.png")
