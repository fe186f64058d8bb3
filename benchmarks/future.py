"""Trained on a table's past and tested on its next fifth, beside LightGBM's defaults.

The rows must be in time order, so choose the tables with `--only`.
"""

import warnings

from . import peers
from .defaults import ours
from .tables import Table, whole_tables

CUTS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def run(options):
    warnings.filterwarnings("ignore", "In column")  # the future has new levels
    n_threads = max(options.threads)
    for name, X, y in whole_tables(options):
        ratios = []
        for cut in CUTS:
            past, future = (
                slice(int(cut * len(y))),
                slice(int(cut * len(y)), int((cut + 0.2) * len(y))),
            )
            table = Table(name, X[past], X[future], y[past], y[future])
            entries = [*ours(table, n_threads), peers.lightgbm(table, n_jobs=n_threads)]
            for entry in entries:
                entry.model.fit(entry.X, table.y)
            booster, stack, peer = (peers.held_out_loss(e, table) for e in entries)
            ratios.append(f"{booster / peer:.2f} / {stack / peer:.2f}")
        print(f"{name:<16}{'  '.join(ratios)}", flush=True)
