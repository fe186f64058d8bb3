"""
From a raw frame to reasons, importances and a served model
===========================================================

A made-up churn table with text, a date and gaps goes into the default booster as it
is. We then ask why one customer is at risk and which columns matter, and run the model
in ONNX Runtime.
"""

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd

from skensemble import GradientBoostingLogistic, export, inspection, metrics

rng, n = np.random.default_rng(0), 8000
X = pd.DataFrame(
    {
        "contract": rng.choice(["monthly", "one year", "two years"], n),
        "joined": pd.to_datetime("2021")
        + pd.to_timedelta(rng.integers(0, 1400, n), "D"),
        "monthly fee": rng.uniform(20, 120, n).round(2),
        "complaints": np.where(rng.random(n) < 0.2, np.nan, rng.poisson(0.7, n)),
        "shoe size": rng.integers(36, 47, n),
    }
)
risk = (
    (X["contract"] == "monthly") * X["monthly fee"] / 35
    + (X["joined"] > "2024") * 1.2
    + X["complaints"].fillna(0) * 0.6
)
left = risk + rng.logistic(size=n) > 3
X, X_test, y, y_test = X[:6000], X[6000:], left[:6000], left[6000:]

model = GradientBoostingLogistic(random_state=0).fit(X, y)
print("AUC:", metrics.score_interval(model, X_test, y_test, scoring="roc_auc"))

# %%
# Why is this customer at risk? The steps add up to the model's log-odds exactly.

reasons = inspection.shap_values(model, X_test)
riskiest = model.decision_function(X_test).argmax()
inspection.AttributionDisplay(reasons, row=riskiest).plot()

# %%
# Which columns matter? The interval for the shoe size holds zero.

importances = inspection.feature_importance(
    model, X_test, y_test, scoring="neg_log_loss", random_state=0
)
print(importances)
inspection.ImportanceDisplay(importances).plot()
plt.show()

# %%
# The ONNX model takes the contract as text, and needs no skensemble to run.

session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
labels, probabilities = session.run(None, export.onnx_inputs(model, X_test))
print("Largest difference:", np.abs(probabilities - model.predict_proba(X_test)).max())
