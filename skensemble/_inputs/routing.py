"""Which weights, groups and other metadata a model, a scorer or a splitter gets.

scikit-learn's routing decides, with one difference: weights and groups go to whatever
takes them and has not said otherwise, where scikit-learn would raise an error.
"""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from .estimators import nested_estimators

_USUAL = ("sample_weight", "groups", "inner_groups")


class _Request(NamedTuple):
    """What one method, anywhere in a model, says of one of its arguments."""

    method: str
    name: str
    answer: bool | str | None
    """Whether it wants it, under which other name, or None if it has not said."""
    owner: Any


def routing_is_on() -> bool:
    """Tell whether the user has enabled metadata routing."""
    return bool(get_config()["enable_metadata_routing"])


def _requests(consumer: Any, method: str) -> list[_Request] | None:
    """List the requests that a call meets. None if a part refuses all routing."""

    def walk(routing: Any, method: str) -> Iterator[_Request]:
        if isinstance(routing, MetadataRequest):
            for name, answer in getattr(routing, method).requests.items():
                yield _Request(method, name, answer, routing.owner)
            return
        for _, (mapping, inner) in routing:
            for caller, callee in mapping:
                if caller == method:
                    yield from walk(inner, callee)

    try:
        return list(walk(get_routing_for_object(consumer), method))
    except NotImplementedError:
        return None


def router_for(owner: Any, consumers: dict[str, tuple[Any, str]]) -> MetadataRouter:
    """Route `owner.fit` to each (consumer, method), under the caller's names.

    Weights and groups are the owner's own request, so that it can decline them.
    """
    router = MetadataRouter(owner=owner).add_self_request(owner)
    for key, (consumer, method) in consumers.items():
        add_route(router, key, consumer, method, strict=True)
    return router


def add_route(
    router: MetadataRouter, key: str, consumer: Any, method: str, *, strict: bool
) -> MetadataRouter:
    """Add a consumer. If `strict`, it must say if it wants metadata that it takes."""
    request = MetadataRequest(owner=consumer)
    for _, name, answer, owner in _requests(consumer, method) or []:
        name = answer if isinstance(answer, str) else name
        counts = answer or (strict and answer is None)
        if counts and name.isidentifier() and name not in _USUAL:
            request.fit.add_request(param=name, alias=True if answer else None)
            if not answer:  # so that the error names the step, and not its pipeline
                request.fit.owner = owner
    return router.add(**{key: request}, method_mapping=_from_fit("fit"))


def add_predict_route(router: MetadataRouter, key: str, model: Any) -> MetadataRouter:
    """Route `predict` to that of a model, unless the model refuses all routing."""
    mapping = MethodMapping().add(caller="predict", callee="predict")
    with contextlib.suppress(NotImplementedError):
        router.add(**{key: model}, method_mapping=mapping)
    return router


def route_predict(owner: Any, key: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments for one model's `predict`: with routing off, all."""
    if params and routing_is_on():
        return process_routing(owner, "predict", **params)[key].predict
    return params


def check_metadata(owner: Any, params: dict[str, Any]) -> Any:
    """Route further arguments of `owner.fit`. Refuse any that would reach nothing."""
    if params and not routing_is_on():
        raise TypeError(
            f"{type(owner).__name__}.fit got {sorted(params)}, which it can pass on "
            "only with sklearn.set_config(enable_metadata_routing=True)."
        )
    return process_routing(owner, "fit", **params)


def _from_fit(callee: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=callee)


def _route(consumer: Any, method: str, metadata: dict[str, Any]) -> dict[str, Any]:
    router = MetadataRouter(owner="the ensemble")
    router.add(consumer=consumer, method_mapping=_from_fit(method))
    return dict(router.route_params(caller="fit", params=metadata).consumer[method])


def keywords_for(
    consumer: Any, method: str, usual: str, metadata: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of a scorer or splitter, which gets `usual` unasked."""
    request = get_routing_for_object(consumer if routing_is_on() else None)
    if isinstance(request, MetadataRequest):
        own = getattr(request, method)
        if own.requests.get(usual) is None:
            own.add_request(param=usual, alias=True)
    return _route(request, method, metadata)


def training_keywords(estimator: Any, weight: Any, groups: Any) -> dict[str, Any]:
    """Return the metadata that `fit_estimator` takes. Weights must find a taker."""
    if weight is not None:
        _unrouted_names(estimator, "sample_weight")
    given = {"sample_weight": weight, "groups": groups}
    return {name: values for name, values in given.items() if values is not None}


def fit_estimator(estimator: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Any:
    """Fit a clone. With routing off, it gets all further metadata as it is."""
    usual = {name: metadata[name] for name in _USUAL if name in metadata}
    more = {name: metadata[name] for name in metadata if name not in usual}
    if routed := routing_is_on() and _asks_for_routing(estimator, metadata):
        for part in nested_estimators(estimator):
            own = _own_requests(part)
            if unset := [name for name in metadata if own.get(name, False) is None]:
                part.set_fit_request(**dict.fromkeys(unset, True))
        keywords = _route(estimator, "fit", metadata)
    else:
        keywords = more | {
            keyword: values
            for name, values in usual.items()
            for keyword in _unrouted_names(estimator, name)
        }
    with config_context(enable_metadata_routing=routed):
        estimator.fit(X, y, **keywords)
    return estimator


def _asks_for_routing(estimator: Any, metadata: dict[str, Any]) -> bool:
    """Tell if a model says where all metadata goes, or wants what only routing does.

    Any other may hold parts that routing cannot give weights to unasked: a scorer
    that is named by a string, or a model that knows nothing of routing.
    """
    requests = _requests(estimator, "fit")
    if requests is None:
        return False
    for method, name, answer, _ in requests:
        declines_for_scores = method == "score" and answer is False
        asks_for_more = answer is True and name not in _USUAL
        if isinstance(answer, str) or declines_for_scores or asks_for_more:
            return True
    unset = {request.name for request in requests if request.answer is None}
    parts = nested_estimators(estimator) if metadata else []
    return metadata.keys() <= {*_USUAL} - unset and all(
        hasattr(part, "get_metadata_routing") for part in parts
    )


def _own_requests(estimator: Any) -> dict[str, Any]:
    """Return what an estimator's `fit` says for itself, leaving its parts aside."""
    if not isinstance(estimator, BaseEstimator):
        return {}
    return dict(BaseEstimator.get_metadata_routing(estimator).fit.requests)


def _unrouted_names(estimator: Any, metadata: str) -> list[str]:
    """Name the arguments that carry "sample_weight" or "groups" with routing off.

    In a pipeline, each step that takes them gets them. Weights that would not
    reach the step that predicts are an error.
    """
    if isinstance(estimator, Pipeline):
        *earlier, last = estimator.steps
        return [
            f"{step_name}__{keyword}"
            for step_name, step in [
                *(s for s in earlier if takes(s[1], metadata)),
                last,
            ]
            for keyword in _unrouted_names(step, metadata)
        ]
    if takes(estimator, metadata):
        return [] if _own_requests(estimator).get(metadata) is False else [metadata]
    arguments = inspect.signature(estimator.fit).parameters.values()
    forwards = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    if metadata == "groups":
        splitter = get_routing_for_object(getattr(estimator, "cv", None))
        return [metadata] if forwards and splitter.consumes("split", [metadata]) else []
    if not forwards:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight. Fit without weights, "
            "or use a model that takes them."
        )
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return [metadata] if inner is None else _unrouted_names(inner, metadata)


def takes(step: Any, metadata: str) -> bool:
    """Tell if the `fit` of a model, or of a pipeline's last step, has an argument."""
    if isinstance(step, Pipeline):
        return takes(step.steps[-1][1], metadata)
    return hasattr(step, "fit") and metadata in inspect.signature(step.fit).parameters
