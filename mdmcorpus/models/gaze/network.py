"""The gaze paper's network: two hidden layers of 12 rectified units, trained by Adam on batches of 32.

It is compiled because a framework spends a hundred times longer on each of these tiny steps than on their arithmetic.
"""

import numpy as np

from mdmcorpus.geometry.lens import compiled
from mdmcorpus.models.gaze.base import Data, subsample

WIDTH, BATCH, LEARNING_RATE, EPOCHS = 12, 32, 0.001, 1000
MOST_FRAMES = 20_000
PATIENCE = 6000  # steps without a better development loss; and at least five epochs


def forward(layers: np.ndarray, X: np.ndarray) -> np.ndarray:
    """(n, 2): the mean, and the log of the standard deviation. A layer's last row holds its biases."""
    values = X
    for layer in layers[:2]:
        values = np.maximum(values @ layer[: values.shape[1]] + layer[-1], 0)
    return values @ layers[2, :WIDTH, :2] + layers[2, -1, :2]


@compiled
def _epoch(layers: np.ndarray, moments: np.ndarray, X: np.ndarray, y: np.ndarray, density: bool, step: int) -> int:
    sizes = (X.shape[1], WIDTH, WIDTH, 2)
    values, errors, gradient = np.zeros((4, layers.shape[1])), np.zeros((4, layers.shape[1])), np.zeros(layers.shape)
    flat, slopes = layers.reshape(-1), gradient.reshape(-1)
    for row in range(len(X)):
        for i in range(sizes[0]):
            values[0, i] = X[row, i]
        for layer in range(3):
            for j in range(sizes[layer + 1]):
                total = layers[layer, -1, j]
                for i in range(sizes[layer]):
                    total += values[layer, i] * layers[layer, i, j]
                values[layer + 1, j] = total if layer == 2 else max(total, 0.0)
        miss, precision = values[3, 0] - y[row], np.exp(-2 * values[3, 1]) if density else 1.0
        errors[3, 0], errors[3, 1] = miss * precision, (1 - miss * miss * precision) * density
        for layer in range(2, -1, -1):
            for i in range(sizes[layer]):
                total = 0.0
                for j in range(sizes[layer + 1]):
                    total += layers[layer, i, j] * errors[layer + 1, j]
                    gradient[layer, i, j] += values[layer, i] * errors[layer + 1, j]
                errors[layer, i] = total * (values[layer, i] > 0)
            for j in range(sizes[layer + 1]):
                gradient[layer, -1, j] += errors[layer + 1, j]
        if (row + 1) % BATCH == 0 or row + 1 == len(X):
            step += 1
            rate = LEARNING_RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            for k in range(len(flat)):
                slope, slopes[k] = slopes[k] / BATCH + 1e-20, 0.0
                moments[0, k] = 0.9 * moments[0, k] + 0.1 * slope
                moments[1, k] = 0.999 * moments[1, k] + 0.001 * slope * slope
                flat[k] -= rate * moments[0, k] / (np.sqrt(moments[1, k]) + 1e-7)
    return step


def train_network(X: np.ndarray, y: np.ndarray, development: Data | None, density: bool, seed: int) -> np.ndarray:
    """The layers of the epoch with the lowest loss on the development data, else on the training data."""
    rng, rows = np.random.default_rng(seed), subsample(len(y), MOST_FRAMES, seed)
    centre, scale = y.mean(), y.std() or 1.0
    X, y = X[rows], (y[rows] - centre) / scale
    inputs, targets = (X, y) if development is None else (development[0], (development[1] - centre) / scale)
    layers = rng.uniform(-0.5, 0.5, (3, max(WIDTH, X.shape[1]) + 1, WIDTH))
    layers[:, -1], layers[2] = 0, 0.1 * layers[2]
    moments, step, lowest, best, best_step = np.zeros((2, layers.size)), 0, np.inf, layers.copy(), 0
    for _ in range(EPOCHS):
        order = rng.permutation(len(y))
        step = _epoch(layers, moments, X[order], y[order], density, step)
        mean, log_sd = forward(layers, inputs).T * np.array([[1], [density]])
        if (loss := np.mean(log_sd + 0.5 * ((mean - targets) * np.exp(-log_sd.clip(-30))) ** 2)) < lowest:
            lowest, best, best_step = loss, layers.copy(), step
        elif step - best_step > max(PATIENCE, 5 * len(y) / BATCH):
            break
    best[2, :, 0] *= scale
    best[2, -1, :2] += centre, np.log(scale)
    return best


def train_networks(X: np.ndarray, y: np.ndarray, development: Data | None, density: bool, seed: int) -> np.ndarray:
    """A network for each angle."""
    own = [development and (development[0], development[1][:, angle]) for angle in range(y.shape[1])]
    return np.array([train_network(X, targets, held, density, seed) for targets, held in zip(y.T, own)])


def network_outputs(networks: np.ndarray, X: np.ndarray) -> np.ndarray:
    """(2, n, angles)"""
    return np.array([forward(layers, X) for layers in networks]).T
