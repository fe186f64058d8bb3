"""Predicting with 200 boosted trees of depth 6, beside the fastest predictors."""

from . import boosting, peers
from .harness import OURS
from .synthetic import make_table
from .tables import real_tables

# training rows, columns, form, classes
SHAPES = [
    (20_000, 5, "float64", 0),
    (20_000, 32, "float32", 2),
    (20_000, 64, "fortran", 0),
    (20_000, 20, "frame", 2),
    (2_000, 400, "float32", 2),
    (5_000, 32, "float32", 10),
]


def run(options):
    made_up = (make_table(*shape) for shape in SHAPES)
    for table in (*made_up, *real_tables(options)):
        if not options.wants(table.name):
            continue
        for n_threads in options.threads:
            ours = boosting.alike(table, n_threads)
            if not table.is_regression:  # one tree for all classes, as CatBoost has
                ours.set_params(multi_strategy="multi_output_tree")
            rivals = boosting.rivals(table, n_threads, 6)
            entries = {OURS: peers.as_is(ours, table)}
            entries |= {name: rivals[name] for name in ("CatBoost", "XGBoost")}
            for entry in entries.values():
                entry.model.fit(entry.X, table.y)
            runtimes = peers.runtimes(entries["XGBoost"], table, options, n_threads)
            peers.race_predictions(
                table.name,
                entries,
                table,
                options,
                n_threads,
                runtimes,
                peers.held_out_loss,
            )
