"""Default boosters on the tables of `--data`, beside CatBoost's and LightGBM's."""

from statistics import geometric_mean

from skensemble import GradientBoostingLogistic, GradientBoostingSquared

from . import peers
from .harness import OURS
from .tables import real_tables


def run(options):
    n_threads, races = max(options.threads), []
    for table in real_tables(options):
        kind = (
            GradientBoostingSquared if table.is_regression else GradientBoostingLogistic
        )
        entries = {
            OURS: peers.as_is(kind(n_jobs=n_threads, random_state=0), table),
            "CatBoost": peers.catboost(table, thread_count=n_threads),
            "LightGBM": peers.lightgbm(table, n_jobs=n_threads),
        }
        races.append(peers.race_fits(table.name, entries, table, options, n_threads))
    for peer in list(races[0])[1:] if races else []:
        loss = geometric_mean(r[OURS].score / r[peer].score for r in races)
        time = geometric_mean(r[OURS].seconds / r[peer].seconds for r in races)
        print(f"Over {peer}, geometric mean: loss {loss:.3f}×, time {time:.2f}×")
