"""
Counts with exposure
====================

Each driver was insured for another length of time. We fit claims a year with the
Poisson loss, and weigh each row by its years. A model of the bare counts mistakes young
drivers' short contracts for safe driving.
"""

import matplotlib.pyplot as plt
import numpy as np

from skensemble import GradientBoostingRegressor


def true_rate(age):
    return 0.1 + 0.5 * np.exp((18 - age) / 8) + 0.15 * np.exp((age - 80) / 8)


rng = np.random.default_rng(0)
age = rng.uniform(18, 80, 50_000)
years = rng.uniform(0.2, 1, len(age)) * np.minimum(age / 20 - 0.7, 2)
claims = rng.poisson(years * true_rate(age))

X, ages = age[:, None], np.linspace(18, 80, 200)
model = GradientBoostingRegressor(loss="poisson", max_depth=2, random_state=0)
rate = model.fit(X, claims / years, sample_weight=years).predict(ages[:, None])
count = model.fit(X, claims).predict(ages[:, None])

_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.plot(ages, true_rate(ages), "k--", label="true rate")
ax.plot(ages, rate, label="rate, weighted by years")
ax.plot(ages, count, label="bare count")
ax.set(xlabel="driver's age", ylabel="claims a year", ylim=0)
ax.legend()
plt.show()
