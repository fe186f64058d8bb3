"""Row orders, schedules, penalties and stopping: what every SGD kernel shares.

These are plain Python functions of numbers, so Numba compiles the same text for
scalars and SIMD vectors on the CPU, and for CUDA.

An epoch is cut into chunks of about `CHUNK` rows. A chunk has one learning rate.
L2 acts at every step, through `scale`: true weights are `scale` times the stored
ones, so shrinking them all is one multiplication. L1 acts between chunks, as the
cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009), which leaves exact
zeros and may be applied late to a weight that no row has read.
"""

import math
from typing import Any

import numpy as np

from ..._simd.jit import portable

CHUNK = 64
SCHEDULES = ("anneal", "invscaling", "constant")
ANNEAL, INVSCALING, CONSTANT = range(3)
INVSCALING_STEPS = 100
"""Steps until "invscaling" has cut the rate by the root of two."""
PATIENCE = 3
"""Epochs in a row without progress that make a member finish."""
FRACTION_BITS = 24
"""Binary places of a position on the line of cumulative weights."""
L1_MEMORY = 0.5
"""The share of unpaid L1 penalty that outlasts an epoch. All of it would hold a
weight at zero for good, if that is where it was best while the rate was high."""
MIN_SCALE = 2.0**-30
"""A smaller scale is folded into the stored weights, before they overflow."""

MEMBER = np.dtype(
    [
        # Settings
        ("seed", np.int64),
        ("schedule", np.int64),
        ("rate", np.float64),
        ("l2", np.float64),
        ("l1", np.float64),
        ("tol", np.float64),
        # Progress
        ("epoch", np.int64),
        ("horizon", np.int64),  # the epoch at which it stops
        ("steps", np.float64),
        ("best_loss", np.float64),
        ("stalls", np.int64),
        ("scale", np.float64),
        ("l1_due", np.float64),  # the L1 penalty so far, in stored units
    ],
    align=True,
)

Member = Any
"""Annotates one record of `MEMBER`."""

_WORD = 0xFFFFFFFF  # scalars are 64 bits wide; on vectors the mask costs nothing


@portable
def _scramble(word: Any) -> Any:
    """Hash 32 bits. The high bits of the result are the good ones."""
    word = (word * 0x21F0AAAD) & _WORD
    return ((word ^ (word >> 15)) * 0x735A2D97) & _WORD


@portable
def epoch_key(member: Member) -> int:
    """Return the 32 bits from which a member draws its rows in this epoch."""
    return _scramble((_scramble(member["seed"]) + member["epoch"]) & _WORD)


@portable
def shuffle(index: Any, key: Any, low_bits: int, n_high: int) -> Any:
    """Permute range(n_high << low_bits) with a Feistel network.

    No order is stored, so members cost no memory. To permute a shorter range,
    apply it again until the result lies inside.
    """
    low_mask = (1 << low_bits) - 1
    high, low = index >> low_bits, index & low_mask
    for _ in range(2):
        high = high + (((_scramble(low ^ key) >> 16) * n_high) >> 16)
        high = min(high, (high - n_high) & _WORD)
        key = (key * 0x2C9277B5 + 0x3C6EF35F) & _WORD
        low = low ^ ((_scramble(high ^ key) >> 16) & low_mask)
        key = (key * 0x2C9277B5 + 0x3C6EF35F) & _WORD
    return (high << low_bits) | low


@portable
def weighted_row(cell: int, key: int, first_rows: Any, row_ends: Any) -> int:
    """Return the row under one of an epoch's evenly spaced points.

    This is systematic resampling: a row is drawn its share of times, rounded up
    or down at random.
    """
    point = (cell << FRACTION_BITS) + (key >> (32 - FRACTION_BITS))
    row = first_rows[cell] + (row_ends[first_rows[cell]] <= point)
    row += row_ends[row] <= point  # two steps without a branch are mostly enough
    while row_ends[row] <= point:
        row += 1
    return row


@portable
def chunk_length(rows_left: int, batch_size: int) -> int:
    """Return the next chunk's rows: whole batches, or the short last one alone."""
    length = min(max(CHUNK, batch_size), rows_left)
    return length - length % batch_size if length > batch_size else length


@portable
def plan_chunk(
    member: Member, position: int, length: int, n_draws: int, batch_size: int
) -> tuple[float, float]:
    """Return a chunk's step for one row's gradient, and its decay for one batch.

    The member's clock and penalties move to the end of the chunk.
    """
    if member["epoch"] >= member["horizon"]:
        return 0.0, 1.0
    rate = member["rate"]
    if member["schedule"] == ANNEAL:
        now = member["epoch"] + (position + length / 2) / n_draws
        left = 1 - now / member["horizon"]
        rate *= left * left
    elif member["schedule"] == INVSCALING:
        rate /= math.sqrt(1 + member["steps"] / INVSCALING_STEPS)
    rate = min(rate, 0.5 / max(member["l2"], 1e-300))
    # A short batch takes a short step, so that its rows count as the others do.
    batches = length / batch_size
    decay = 1 - rate * member["l2"] * min(batches, 1.0)
    member["steps"] += batches
    member["scale"] *= decay ** max(int(batches), 1)
    member["l1_due"] += rate * member["l1"] * batches / member["scale"]
    return rate / batch_size, decay


@portable
def take_scale(member: Member) -> float:
    """Return a factor that the caller must fold into the stored weights, or 1."""
    factor = member["scale"] if member["scale"] < MIN_SCALE else 1.0
    member["scale"] /= factor
    member["l1_due"] *= factor
    return factor


@portable
def shrink(weight: Any, received: Any, due: Any) -> tuple[Any, Any]:
    """Move a weight toward zero by the L1 penalty that it has not yet received."""
    shrunk = weight - min(max(weight, received - due), received + due)
    return shrunk, received + (shrunk - weight)


@portable
def end_epoch(member: Member, loss: float) -> None:
    """Count an epoch, and bring the horizon closer if the member has stalled."""
    member["epoch"] += 1
    epoch, horizon = member["epoch"], member["horizon"]
    stalled = loss >= member["best_loss"] * (1 - member["tol"])  # never if tol is NaN
    member["stalls"] = member["stalls"] + 1 if stalled else 0
    member["best_loss"] = min(member["best_loss"], loss)
    if not loss < math.inf:
        member["horizon"] = epoch
    elif member["stalls"] == PATIENCE:
        if member["schedule"] != ANNEAL:
            member["horizon"] = epoch
        elif 2 * epoch < horizon:
            # Cool down from the present rate, for as long again as it has run.
            member["rate"] *= (2 * (1 - epoch / horizon)) ** 2
            member["horizon"] = 2 * epoch
