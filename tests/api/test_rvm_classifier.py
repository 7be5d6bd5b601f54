import pickle
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

from gazezoo import GazezooWarning, InputError, RVMClassifier
from gazezoo._expertise import classifier
from support.rvm import blobs

pytestmark = pytest.mark.xdist_group("rvm classifier")
long = pytest.mark.long


def two_classes(num_rows=60, seed=0):
    """Unit normals whose means are 3 apart, so that the best possible accuracy is Phi(1.5) = 0.93."""
    labels = np.arange(num_rows) % 2
    return np.random.default_rng(seed).normal(size=(num_rows, 3)) + 3**0.5 * labels[:, None], labels


@long
@pytest.mark.filterwarnings("ignore::gazezoo.GazezooWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [RVMClassifier(), RVMClassifier("mrvm2"), RVMClassifier("gibbs", num_warmup=10, num_samples=20)],
    ids=lambda estimator: estimator.method,
)
def test_check_estimator(estimator):
    assert sum(check["status"] == "passed" for check in check_estimator(estimator)) > 45


def test_pipeline_grid_search_and_pickle():
    X, y = two_classes(90)
    search = GridSearchCV(
        make_pipeline(RobustScaler(), RVMClassifier()),
        {"rvmclassifier__scale": [0.1, 0.5]},
        cv=3,
        refit=False,
    )
    assert search.fit(X, y).best_score_ > 0.8
    model = RVMClassifier().fit(X[:60], y[:60])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))
    assert not jax.config.jax_enable_x64


def test_the_attributes_are_the_model():
    X, y = two_classes()
    model = RVMClassifier(scale=0.2).fit(X, y)
    np.testing.assert_array_equal(model.relevance_vectors_, X[model.relevance_])
    gaps = (X[:, None] - model.relevance_vectors_) / X.std(0, ddof=1)
    scores = np.exp(-model.scales_[0] * (gaps**2).sum(2)) @ model.weights_
    expected = jax.scipy.stats.norm.cdf(scores @ [-1, 1] / np.sqrt(2))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-6)
    tempered = model.set_params(weight_uncertainty=True).predict_proba(X)[:, 1]
    assert 0 < np.mean(np.abs(expected - 0.5) - np.abs(tempered - 0.5)) < 0.05


@pytest.mark.parametrize(
    "method", ["mrvm1", pytest.param("mrvm2", marks=long), pytest.param("gibbs", marks=long)]
)
def test_three_text_classes_and_the_order_of_their_names(method):
    (X,), y = blobs(60, 3, 1)
    sweeps = {"num_warmup": 2000, "thinning": 30}  # Classes this far apart mix slowly.
    model = RVMClassifier(method, **sweeps).fit(X, np.array(["a", "b", "c"])[y])
    p = model.predict_proba(X)
    assert p.shape == (60, 3)
    np.testing.assert_allclose(p.sum(1), 1)
    np.testing.assert_array_equal(model.classes_[p.argmax(1)], model.predict(X))
    assert (p.argmax(1) == y).mean() > 0.8
    renamed = RVMClassifier(method, **sweeps).fit(X, np.array(["z", "x", "y"])[y]).predict_proba(X)
    np.testing.assert_allclose(renamed[:, [2, 0, 1]], p, atol=0.08 if method == "gibbs" else 1e-6)
    assert hasattr(model, "relevance_") == (method != "gibbs") != hasattr(model, "r_hat_")


def test_noise_ends_near_chance_and_an_empty_model_says_so():
    rng, empty = np.random.default_rng(0), 0
    for _ in range(10):
        X, new = rng.normal(size=(2, 60, 3))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = RVMClassifier(scale=0.03).fit(X, np.arange(60) % 2)
        assert any("model is empty" in str(warning.message) for warning in caught) == model.is_empty_
        assert np.abs(model.predict_proba(new) - 0.5).mean() < (1e-12 if model.is_empty_ else 0.15)
        empty += model.is_empty_
    assert empty >= 5


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_duplicate_rows_a_constant_column_and_a_kernel_of_rank_one(kernel):
    y = np.arange(60) % 2
    X = np.column_stack([y * 1e9, np.full(60, 0.1)])
    model = RVMClassifier(kernel=kernel).fit(X, y)
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.score(X, y) == 1


def test_the_informative_source_gets_the_weight_however_it_is_named():
    X, y = two_classes()
    X = np.hstack([np.random.default_rng(1).normal(size=X.shape), X])
    frame = pd.DataFrame(X, columns=list("abcdef"))
    by_name = RVMClassifier(sources={"noise": ["a", "b", "c"], "signal": ["d", "e", "f"]}).fit(frame, y)
    by_place = RVMClassifier(sources=[slice(3), [3, 4, -1]]).fit(X, y)
    np.testing.assert_allclose(by_name.predict_proba(frame), by_place.predict_proba(X), atol=1e-9)
    # One fit's weights are noisy, so average. Weights that never moved would give 0.5.
    weights = []
    for seed in range(20):
        X, y = two_classes(seed=seed)
        X = np.hstack([np.random.default_rng([seed, 1]).normal(size=X.shape), X])
        weights.append(by_place.fit(X, y).kernel_weights_[1])
    assert np.mean(weights) > 0.7


@long
def test_running_out_of_slots_is_mended(monkeypatch):
    X, y = datasets.make_moons(60, noise=0.1, random_state=0)
    roomy = RVMClassifier(scale=3.0).fit(X, y)
    assert len(roomy.relevance_) > 2
    monkeypatch.setattr(classifier, "default_slots", lambda *_: 2)
    np.testing.assert_allclose(
        RVMClassifier(scale=3.0).fit(X, y).predict_proba(X), roomy.predict_proba(X), atol=1e-8
    )


@long
def test_learned_scales_are_used_in_prediction_and_leave_linear_sources_alone():
    X, y = datasets.make_circles(120, noise=0.1, factor=0.4, random_state=0)
    settings = {"sources": [[0, 1], [0, 1]], "kernel": ["gaussian", "linear"], "scale": 15.0}
    fixed, learned = (
        RVMClassifier(**settings, learn_scales=flag).fit(X[:60], y[:60]) for flag in (False, True)
    )
    assert learned.objective_ > fixed.objective_
    assert learned.scales_[0] < 15
    assert np.isnan(learned.scales_[1])
    assert log_loss(y[60:], learned.predict_proba(X[60:])) < log_loss(y[60:], fixed.predict_proba(X[60:]))


@long
def test_an_unfinished_fit_warns():
    X, y = two_classes()
    with pytest.warns(GazezooWarning, match="Raise max_iter"):
        RVMClassifier(max_iter=1).fit(X, y)
    with pytest.warns(GazezooWarning, match="have not mixed"):
        RVMClassifier("gibbs", num_warmup=0, num_samples=6).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "svm"}, "no method 'svm'"),
        ({"kernel": "rbf"}, "Unknown kernel 'rbf'"),
        ({"variant": "old"}, "Unknown variant 'old'"),
        ({"scale": -1}, "positive number"),
        ({"scale": [1, 2]}, "2 entries for 1 sources"),
        ({"sources": [[0, 1]]}, r"columns \[2\] belong to no source"),
        ({"sources": [[0, 1], [5]]}, "does not pick"),
        ({"sources": [["a"]]}, "no columns named"),
        ({"method": "gibbs", "learn_scales": True}, "evidence bound"),
        ({"num_samples": 0}, "num_samples"),
        ({"thinning": None}, "thinning must be a whole number"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        RVMClassifier(**settings).fit(*two_classes())


def test_one_class_is_named():
    with pytest.raises(InputError, match="only one class, expert"):
        RVMClassifier().fit(np.eye(3), ["expert"] * 3)


@long
@pytest.mark.parametrize("method", ["mrvm1", "mrvm2"])
@pytest.mark.parametrize(("name", "floor"), [("iris", 0.93), ("wine", 0.94), ("breast_cancer", 0.95)])
def test_accuracy_floors(method, name, floor):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    found = []
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(X, y):
        model = RVMClassifier(method).fit(X[train], y[train])
        loss = log_loss(y[test], model.predict_proba(X[test]))
        found.append([model.score(X[test], y[test]), loss, len(model.relevance_)])
    accuracy, loss, vectors = np.mean(found, axis=0)
    assert accuracy >= floor
    assert loss <= 0.16
    assert vectors <= 12


@long
@pytest.mark.parametrize("method", ["mrvm1", "mrvm2"])
def test_accuracy_floor_on_mfeat(real_data, method):
    with np.load(real_data / "mfeat" / "mfeat.npz") as archive:
        views, y = [archive[name].astype(float) for name in ("fou", "kar", "pix", "zer")], archive["labels"]
    X = np.hstack(views)
    sources = np.split(np.arange(X.shape[1]), np.cumsum([view.shape[1] for view in views[:-1]]))
    splits = StratifiedShuffleSplit(3, train_size=200, test_size=1800, random_state=0).split(X, y)
    scores = [RVMClassifier(method, sources=sources).fit(X[a], y[a]).score(X[b], y[b]) for a, b in splits]
    assert np.mean(scores) >= 0.85


def test_an_empty_model_predicts_the_classes_frequencies():
    with pytest.warns(GazezooWarning, match="model is empty"):
        model = RVMClassifier(scale=1e6).fit(np.arange(60.0)[:, None], np.arange(60) % 4 > 0)
    np.testing.assert_allclose(model.predict_proba([[3.5]]), [[0.25, 0.75]])
    assert model.predict([[3.5]]).tolist() == [True]
