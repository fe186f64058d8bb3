"""Models saved by released versions must keep loading.

`python -m tests.test_saved_models` adds the files of the current format to saved/.
It never replaces one.
"""

import gzip
import io
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import skensemble
from skensemble._core.base import FORMAT

from .estimators import name_of, small_models, table_for
from .tree_models import MODELS, as_classes, mixed, output

FOLDER = Path(__file__).with_name("saved")


def path_of(model):
    return FOLDER / f"{name_of(model)}.format{FORMAT}.pickle.gz"


def saved_table(model):
    takes_frames = "Stacking" in name_of(model) or "Quantile" in name_of(model)
    if type(model) not in MODELS and not takes_frames:
        return table_for(model)
    X, y = mixed(240)
    return X, as_classes(y, 3 * is_classifier(model))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.gz")), ids=lambda path: path.name
)
def test_a_saved_model_loads_whole(path):
    model, attributes, columns, expected = pickle.loads(
        gzip.decompress(path.read_bytes())
    )
    X = saved_table(model)[0]
    X = X.assign(**columns) if isinstance(columns, dict) else columns
    assert_allclose(output(model, X), expected, rtol=1e-5, atol=1e-6)
    assert [name for name in attributes if not hasattr(model, name)] == []


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name", ["GradientBoostingSquared", "GradientBoostingLogistic"]
)
def test_a_booster_of_format_1_can_go_on(name):
    saved = (FOLDER / f"{name}.format1.pickle.gz").read_bytes()
    model = pickle.loads(gzip.decompress(saved))[0]
    X, y = saved_table(model)
    before = model.score(X, y)
    model.set_params(warm_start=True, n_estimators=60).fit(X, y)
    assert model.score(X, y) > before
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_every_estimator_has_a_saved_model():
    models = small_models()
    saved = b"".join(gzip.decompress(path_of(m).read_bytes()) for m in models)
    classes = [name for name in skensemble.__all__ if name[0].isupper()]
    assert [name for name in classes if name.encode() not in saved] == []


@pytest.mark.parametrize("model", small_models(), ids=name_of)
def test_a_pickle_names_public_paths_only(model):
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "skensemble" or module.startswith(
                ("numpy", "sklearn", "builtins")
            )
            return super().find_class(module, name)

    X, y = saved_table(model)
    loaded = Recorder(io.BytesIO(pickle.dumps(model.fit(X, y)))).load()
    assert_array_equal(output(loaded, X), output(model, X))


@pytest.mark.parametrize("model", small_models(), ids=name_of)
def test_a_newer_format_is_refused(model):
    with pytest.raises(ValueError, match="Upgrade skensemble"):
        model.__setstate__(model.__getstate__() | {"_format": FORMAT + 1})


if __name__ == "__main__":
    for model in small_models():
        if not path_of(model).exists():
            X, y = saved_table(model)
            model.fit(X, y)
            attributes = [name for name in vars(model) if name.endswith("_")]
            columns = X.to_dict("list") if hasattr(X, "to_dict") else X
            saved = pickle.dumps((model, attributes, columns, output(model, X)))
            path_of(model).write_bytes(gzip.compress(saved, mtime=0))
