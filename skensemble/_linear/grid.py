"""Train every setting of a grid on every fold, with settings side by side as lanes."""

import copy
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.workers import Workers
from .._inputs.rows import hash_table
from .._inputs.seeds import member_seeds
from .._inputs.targets import encode_classes
from .._inputs.weights import check_weights
from .._simd.arrays import round_up
from .._simd.vector import LANES
from .problem import Job, Trained
from .setup import (
    REGRESSOR,
    Examples,
    Seen,
    check_size,
    fitted_state,
    new_job,
    set_up,
    start_members,
    start_training,
)

_SHAPING = ("batch_size", "fit_intercept", "standardize", "class_weight")
"""Settings must agree in these, and in their seeds, to train side by side."""
_MIN_SHARING = 6  # with fewer settings, seeds fill the lanes better


class Fit(NamedTuple):
    """One setting, trained on one fold."""

    setting: int
    fold: int
    model: Any
    """None if training diverged, which `error` then tells."""
    error: ValueError | None
    seconds: float


class _Team(NamedTuple):
    """Settings that train together on one fold. Members are (seed, place)."""

    settings: list[int]
    fold: int
    n_places: int
    classes: np.ndarray
    seen: Seen
    job: Job


def _seeds_by_setting(models: list[Any]) -> list[np.ndarray]:
    """Give equal `random_state`s equal seeds, None too, which pairs comparisons."""
    keys = [(model.random_state, model.n_seeds) for model in models]
    seeds = {key: member_seeds(copy.deepcopy(key[0]), key[1]) for key in set(keys)}
    return [seeds[key] for key in keys]


def _fold_examples(examples: Examples, train: np.ndarray, fold: int) -> Examples:
    """Leave out the test rows by giving them no weight, which needs no copy of X."""
    X, classes, codes, weight, _ = examples
    counts = np.bincount(train, minlength=len(codes))
    try:
        weight = check_weights(counts * (1 if weight is None else weight), len(codes))
        if not np.bincount(codes, weight, len(classes)).all():
            classes, codes = encode_classes(
                classes[codes], len(codes), weight, REGRESSOR
            )
    except ValueError as error:
        raise ValueError(f"The training rows of fold {fold} fail: {error}") from None
    return Examples(X, classes, codes, weight)


def _form_teams(
    models: list[Any], examples: Examples, trains: list[np.ndarray]
) -> Iterator[_Team]:
    X, device, seeds = examples.X, models[0].device, _seeds_by_setting(models)
    alike: dict[Any, list[int]] = {}
    for number, model in enumerate(models):
        shape = repr([getattr(model, name) for name in _SHAPING])
        alike.setdefault((shape, seeds[number].tobytes()), []).append(number)
    hashes = hash_table(X)
    for settings in alike.values():
        first, n_places = models[settings[0]], len(settings)
        if device == "cpu" and n_places >= _MIN_SHARING:
            n_places = round_up(n_places, LANES)
        check_size(n_places * first.n_seeds, X, len(examples.classes), device)
        for fold, train in enumerate(trains):
            own = _fold_examples(examples, train, fold)
            problem, seen = set_up(first, own, hashes)
            columns = [
                start_members(models[i], X, problem, seeds[i], seen) for i in settings
            ]
            members = np.empty((first.n_seeds, n_places), columns[0].dtype)
            for place in range(n_places):
                members[:, place] = columns[place % len(settings)]
            members["horizon"][:, len(settings) :] = 0  # lanes that only fill a vector
            job = new_job(first, problem, members.ravel())
            yield _Team(settings, fold, n_places, own.classes, seen, job)


def _split_team(
    models: list[Any], team: _Team, trained: Trained, seconds: float
) -> Iterator[Fit]:
    for place, setting in enumerate(team.settings):
        model, own = copy.copy(models[setting]), slice(place, None, team.n_places)
        job = team.job._replace(members=team.job.members[own])
        try:
            state = fitted_state(model, team.classes, job, team.seen, trained.take(own))
        except ValueError as error:
            yield Fit(setting, team.fold, None, error, seconds)
        else:
            model.__dict__.update(state, n_features_in_=len(trained.weights) - 1)
            yield Fit(setting, team.fold, model, None, seconds)


def train_grid(
    models: list[Any], examples: Examples, trains: list[np.ndarray], workers: Workers
) -> Iterator[Fit]:
    """Fit a copy of each unfitted model on each set of training rows."""
    clock = time.perf_counter()
    teams = list(_form_teams(models, examples, trains))
    jobs, waiting = [team.job for team in teams], iter(teams)
    for training in start_training(models[0].device, examples.X, jobs, workers):
        training.advance(max(int(model.max_iter) for model in models))
        finished = list(zip(training.results(), waiting, strict=False))
        del training  # its copy of X goes before the next is made
        n_fits = sum(len(team.settings) for _, team in finished)
        seconds = (time.perf_counter() - clock) / n_fits
        for trained, team in finished:
            yield from _split_team(models, team, trained, seconds)
        clock = time.perf_counter()
