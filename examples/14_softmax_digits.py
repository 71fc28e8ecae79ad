"""Softmax regression: one linear score for each digit, and the highest score wins."""

import numpy as np
from common import heading, panels, plt, save

import tinygrad_edu as tg

digits = tg.datasets.load_digits()
X, X_test, y, y_test = tg.preprocessing.train_test_split(digits.X, digits.y, seed=0)

heading("Before and after training")
model = tg.models.SoftmaxRegression(l2=0.01)
zeros = {"w": np.zeros((64, 10)), "b": np.zeros(10)}
print(f"zero weights give each digit 1/10, so the loss is log(10) = {model.loss(zeros, X, y):.4f}")
model.fit(X, y)
print(model.result_.message)
print(f"training accuracy {model.score(X, y):.1%}")
print(f"held-out accuracy {model.score(X_test, y_test):.1%}")

guesses, probabilities = model.predict(X_test), model.predict_proba(X_test)
tg.plot.confusion_matrix(y_test, guesses, ax=panels())
save("14_confusion.png")
# A digit has one weight for each pixel, so its weights make a picture: where ink counts for it,
# and where ink counts against it.
tg.plot.weight_images(model, shape=(8, 8))
save("14_weights.png")

heading("The held-out rows with the highest loss")
of_true_class = probabilities[np.arange(len(y_test)), y_test]
_, axes = plt.subplots(1, 5, figsize=(9, 2.3), layout="constrained")
for row, ax in zip(np.argsort(of_true_class), axes):
    title = f"{y_test[row]} read as {guesses[row]}"
    print(f"{title}: the true digit got probability {of_true_class[row]:.3f}")
    ax.imshow(X_test[row].reshape(8, 8), cmap="gray_r")
    ax.set(title=title, xticks=[], yticks=[])
save("14_mistakes.png")
