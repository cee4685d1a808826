"""The metric learner's gradients, against finite differences of its loss written out plainly."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from nearkin._tuning.learned.learning import LOG_EPSILON, _Batch

N_NEIGHBOURS, N_ROWS, WIDTH, SHARPNESS = 7, 9, 4, 3.0


@pytest.fixture(params=["classes", "one output", "three outputs"])
def batch(request):
    random = np.random.default_rng(0)
    differences = random.normal(size=(N_NEIGHBOURS * N_ROWS, WIDTH))
    if request.param == "classes":
        outcomes = (random.random((N_NEIGHBOURS, N_ROWS)) < 0.5).astype(float)
        return _Batch(differences, outcomes, random.random(N_ROWS), N_ROWS)
    # Among nine rows no error can pass three times the RMSE, so none is capped.
    outcomes = random.normal(size=(1 + 2 * ("three" in request.param), N_NEIGHBOURS, N_ROWS))
    return _Batch(differences, outcomes, np.full(N_ROWS, 1 / N_ROWS), N_ROWS)


def loss(batch, distances, log_sharpness):
    distances = distances.reshape(N_NEIGHBOURS, N_ROWS)
    shares = softmax(-np.exp(log_sharpness) * distances / distances.mean(axis=0), axis=0)
    means = (shares * batch.outcomes).sum(axis=-2)
    if batch.outcomes.ndim == 2:
        return -batch.weights @ np.log(means + LOG_EPSILON)
    return np.log((means**2).sum(axis=0).mean()) / 2


def assert_slopes(found, function, at):
    expected = approx_fprime(np.append(at, np.log(SHARPNESS)), lambda x: function(x[:-1], x[-1]))
    assert np.abs(expected).max() > 1e-2
    np.testing.assert_allclose(np.append(*found), expected, atol=1e-6)


@pytest.mark.parametrize("power", [1, 2])
def test_the_gradient_of_the_weights(batch, power):
    def of_logs(logs, log_sharpness):
        weighted = batch.differences * np.exp(logs / power)
        return loss(batch, np.linalg.norm(weighted, power, axis=1), log_sharpness)

    logs = np.random.default_rng(1).normal(size=WIDTH)
    found = batch.weight_gradient(np.abs(batch.differences) ** power, logs, power, SHARPNESS)
    assert_slopes(found, of_logs, logs)


def test_the_gradient_of_the_rotation(batch):
    def of_change(change, log_sharpness):
        changed = matrix @ (np.eye(WIDTH) + change.reshape(WIDTH, WIDTH))
        return loss(batch, np.linalg.norm(batch.differences @ changed, axis=1), log_sharpness)

    matrix = np.random.default_rng(1).normal(size=(WIDTH, WIDTH))
    assert_slopes(batch.rotation_gradient(matrix, SHARPNESS), of_change, np.zeros(WIDTH**2))
