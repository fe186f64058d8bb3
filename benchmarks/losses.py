"""Each regression loss beside LightGBM's: with defaults, and at the same settings."""

from functools import partial

from sklearn import metrics

from skensemble import GradientBoostingRegressor

from . import boosting, peers
from .harness import OURS
from .tables import real_tables

LOSSES = {
    "absolute_error": ("l1", metrics.mean_absolute_error),
    "huber": ("huber", metrics.mean_absolute_error),
    "quantile": ("quantile", partial(metrics.mean_pinball_loss, alpha=0.9)),
    "poisson": ("poisson", metrics.mean_poisson_deviance),
    "gamma": ("gamma", metrics.mean_gamma_deviance),
    "tweedie": ("tweedie", partial(metrics.mean_tweedie_deviance, power=1.5)),
}


def race_loss(loss, table, options, n_threads):
    objective, metric = LOSSES[loss]

    def rate(entry, table):
        return metric(table.y_test, entry.model.predict(entry.X_test))

    alike = boosting.alike(table, n_threads).get_params()
    light = boosting.rivals(table, n_threads, 6)["LightGBM"].model.get_params()
    del light["verbose"]
    threads = {"n_jobs": n_threads, "random_state": 0}
    for case, ours, theirs in (("defaults", threads, threads), ("alike", alike, light)):
        model = GradientBoostingRegressor(loss=loss, quantile=0.9, **ours)
        rival = peers.lightgbm(table, **theirs | {"objective": objective})
        entries = {OURS: peers.as_is(model, table), "LightGBM": rival}
        name = f"{case} {loss} {table.name}"
        peers.race_fits(name, entries, table, options, n_threads, rate)


def run(options):
    for table in real_tables(options):
        if not table.is_regression:
            continue
        least = min(table.y.min(), table.y_test.min())
        n_defined = 3 if least < 0 else len(LOSSES)
        for loss in list(LOSSES)[:n_defined]:
            for n_threads in options.threads if least or loss != "gamma" else ():
                race_loss(loss, table, options, n_threads)
