"""Logistic regression: a linear score, a sigmoid, and log-loss. Is a tumour malignant?"""

import warnings

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

data = tg.datasets.load_breast_cancer()
X, X_test, y, y_test = tg.preprocessing.train_test_split(data.X, data.y, seed=0)


def textbook_loss(w, X, y):
    z = X @ w
    p = 1 / (1 + np.exp(-z))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


heading("The loss as a textbook writes it")
rows, w = (tg.preprocessing.standardize(X), y), np.zeros(30)
# A Tensor computes just what is written. Once some p rounds to 1, that includes 0 * log(0).
with (
    np.errstate(all="ignore"),
    warnings.catch_warnings(action="ignore", category=tg.GradientWarning),
):
    for step in range(500):
        loss, gradient = tg.value_and_grad(textbook_loss)(w, *rows)
        if not np.isfinite(loss):
            print(f"in a plain loop, the loss is {loss} after {step} steps")
            break
        w = w - gradient

# tg.minimize passes every loss through tg.stable, which finds a safe spelling of the same function.
sgd = tg.optim.SGD(lr=1.0)
result = tg.minimize(textbook_loss, np.zeros(30), rows, optimizer=sgd, max_steps=500)
print(f"under tg.minimize, the loss is {result.loss:.4f} after {result.steps} steps")
print("it descends on", tg.formula(tg.stable(textbook_loss), np.zeros(30), *rows))

heading("The ready-made model, on raw columns and text labels")
names = np.array(data.target_names)
model = tg.models.LogisticRegression().fit(X, names[y])
malignant = model.predict_proba(X_test)[:, 1]
print(f"held-out accuracy {model.score(X_test, names[y_test]):.1%}")
print(f"held-out log-loss {tg.metrics.log_loss(y_test, malignant):.4f}")
# The two mistakes are not equally bad. A lower threshold trades missed cancers for false alarms.
for threshold in [0.5, 0.05]:
    (_, false_alarms), (missed, _) = tg.metrics.confusion_matrix(y_test, malignant > threshold)
    print(f"threshold {threshold}: {missed} missed, {false_alarms} false alarms")

left, right = panels(2)
tg.plot.confusion_matrix(names[y_test], model.predict(X_test), ax=left)
# With two columns we can see the boundary. It is where the score is 0, so it is a straight line.
two = dict(zip(data.feature_names[:2], X.T))
tg.plot.decision_regions(tg.models.LogisticRegression().fit(two, names[y]), two, names[y], ax=right)
save("13_logistic_regression.png")
