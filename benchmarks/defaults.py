"""Our default booster and stack on the tables of `--data`, beside the peers'."""

from collections import defaultdict
from statistics import geometric_mean

from skensemble import (
    CVStacking,
    CVStackingRegressor,
    GradientBoostingLogistic,
    GradientBoostingSquared,
)

from . import peers
from .harness import OURS
from .tables import real_tables

FEW_ROWS, N_SPLITS = 3000, 3  # one split of a small table says little


def ours(table, n_threads):
    """Return the default booster and the default stack."""
    kinds = GradientBoostingLogistic, CVStacking
    if table.is_regression:
        kinds = GradientBoostingSquared, CVStackingRegressor
    return [
        peers.as_is(kind(n_jobs=n_threads, random_state=0), table) for kind in kinds
    ]


def race(table, options, n_threads):
    """Return each model's test loss and seconds."""
    booster, stack = ours(table, n_threads)
    entries = {
        OURS: booster,
        "LightGBM": peers.lightgbm(table, n_jobs=n_threads),
        "stack": stack,
        "CatBoost": peers.catboost(table, thread_count=n_threads),
        "chimeraboost": peers.chimeraboost(
            table, thread_count=n_threads, random_state=0
        ),
    }
    results = peers.race_fits(table.name, entries, table, options, n_threads)
    found = {name: (result.score, result.seconds) for name, result in results.items()}
    if "stack" in found:
        own = stack._replace(model=stack.model.named_estimators_["boosting"])
        found["stack's booster"] = peers.held_out_loss(own, table), found["stack"][1]
    return found


def run(options):
    races = defaultdict(list)
    for seed in range(N_SPLITS):
        for table in real_tables(options, seed):
            if seed == 0 or len(table.y) < FEW_ROWS:
                races[table.name].append(race(table, options, max(options.threads)))

    def report(what, model, peer):
        ratios = {
            name: geometric_mean(r[model][what] / r[peer][what] for r in splits)
            for name, splits in races.items()
            if {model, peer} <= splits[0].keys()
        }
        if ratios:
            worst = max(ratios, key=ratios.get)
            print(
                f"{('Loss', 'Time')[what]}, {model} over {peer}: geometric mean "
                f"{geometric_mean(ratios.values()):.3f}, at worst {ratios[worst]:.3f} "
                f"({worst})"
            )

    for model in (OURS, "stack"):
        for peer in ("CatBoost", "chimeraboost", "LightGBM"):
            report(0, model, peer)
        report(1, model, "LightGBM")
    report(0, "stack", "stack's booster")
