"""The gaze paper's network: two hidden layers of 12 rectified units, trained by Adam on batches of 32.

It is compiled because a framework spends a hundred times longer on each of these tiny steps than on their arithmetic.
A network is one (3, rows, 12) array: `layers[layer, i, j]` weighs input i for unit j, and row `BIAS` holds the biases.
The last layer has two units, and entries that a layer has no use for are ignored.
"""

import numpy as np

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.models.gaze.base import Data, subsample

# As the paper gives them.
WIDTH = 12
BATCH = 32
LEARNING_RATE = 0.001
EPOCHS = 1000
# The paper trains with Keras, so these are Adam's defaults there.
MEAN_RATE = 0.1  # 1 - beta_1: how fast the running mean of a slope forgets
SQUARE_RATE = 0.001  # 1 - beta_2: the same for its square
EPSILON = 1e-7
# Ours, to bound the time of training.
MOST_FRAMES = 20_000
PATIENCE_STEPS = 6000  # training stops once both so many steps and so many epochs bring no better loss
PATIENCE_EPOCHS = 5

LOG_SD_LIMIT = 30  # keeps exp() finite for an input far from the data
TINY_SLOPE = 1e-20  # keeps an idle weight's moments from decaying into denormal numbers, which are slow
OUTPUT, BIAS = 2, -1  # the last layer, and a layer's last row
MEAN, LOG_SD = 0, 1  # the output units


def forward(layers: np.ndarray, X: np.ndarray) -> np.ndarray:
    """(n, 2): the mean, and the log of the standard deviation."""
    values = X
    for layer in layers[:OUTPUT]:
        values = np.maximum(values @ layer[: values.shape[1]] + layer[BIAS], 0)
    return values @ layers[OUTPUT, :WIDTH, :2] + layers[OUTPUT, BIAS, :2]


@compiled
def _epoch(layers: np.ndarray, moments: np.ndarray, X: np.ndarray, y: np.ndarray, density: bool, step: int) -> int:
    """One pass of backpropagation, which updates `layers` and Adam's (2, weights) `moments`. Gives the steps so far.

    The loss is the paper's equation 15 with `density`, and else half the squared error.
    """
    sizes = (X.shape[1], WIDTH, WIDTH, 2)
    values = np.zeros((4, layers.shape[1]))  # the inputs, then each layer's outputs
    errors = np.zeros((4, layers.shape[1]))  # the loss's derivative by each of those
    gradient = np.zeros(layers.shape)
    weights, slopes = layers.reshape(-1), gradient.reshape(-1)
    for row in range(len(X)):
        for i in range(sizes[0]):
            values[0, i] = X[row, i]
        for layer in range(OUTPUT + 1):
            for j in range(sizes[layer + 1]):
                total = layers[layer, BIAS, j]
                for i in range(sizes[layer]):
                    total += values[layer, i] * layers[layer, i, j]
                values[layer + 1, j] = total if layer == OUTPUT else max(total, 0.0)

        miss = values[-1, MEAN] - y[row]
        precision = np.exp(-2 * values[-1, LOG_SD]) if density else 1.0
        errors[-1, MEAN] = miss * precision
        errors[-1, LOG_SD] = 1 - miss * miss * precision if density else 0.0
        for layer in range(OUTPUT, -1, -1):
            for i in range(sizes[layer]):
                total = 0.0
                for j in range(sizes[layer + 1]):
                    total += layers[layer, i, j] * errors[layer + 1, j]
                    gradient[layer, i, j] += values[layer, i] * errors[layer + 1, j]
                errors[layer, i] = total * (values[layer, i] > 0)  # the rectifier's slope
            for j in range(sizes[layer + 1]):
                gradient[layer, BIAS, j] += errors[layer + 1, j]

        if (row + 1) % BATCH == 0 or row + 1 == len(X):
            step += 1
            rate = LEARNING_RATE * np.sqrt(1 - (1 - SQUARE_RATE) ** step) / (1 - (1 - MEAN_RATE) ** step)
            for k in range(len(weights)):
                slope = slopes[k] / BATCH + TINY_SLOPE
                slopes[k] = 0.0
                moments[0, k] = (1 - MEAN_RATE) * moments[0, k] + MEAN_RATE * slope
                moments[1, k] = (1 - SQUARE_RATE) * moments[1, k] + SQUARE_RATE * slope * slope
                weights[k] -= rate * moments[0, k] / (np.sqrt(moments[1, k]) + EPSILON)
    return step


def _loss(layers: np.ndarray, X: np.ndarray, y: np.ndarray, density: bool) -> float:
    mean, log_sd = forward(layers, X).T
    if not density:
        log_sd = np.zeros(len(y))
    return float(np.mean(log_sd + 0.5 * ((mean - y) * np.exp(-log_sd.clip(-LOG_SD_LIMIT))) ** 2))


def train_network(X: np.ndarray, y: np.ndarray, development: Data | None, density: bool, seed: int) -> np.ndarray:
    """The layers of the epoch with the lowest loss on the development data, else on the training data."""
    centre = y.mean()
    scale = y.std() or 1.0
    rows = subsample(len(y), MOST_FRAMES, seed)
    X, y = X[rows], (y[rows] - centre) / scale
    judged_X, judged_y = (X, y) if development is None else (development[0], (development[1] - centre) / scale)

    rng = np.random.default_rng(seed)
    layers = rng.uniform(-0.5, 0.5, (OUTPUT + 1, max(WIDTH, X.shape[1]) + 1, WIDTH))
    layers[:OUTPUT, BIAS] = 0
    layers[OUTPUT] *= 0.1  # so that it starts near the data's own mean and spread
    moments = np.zeros((2, layers.size))
    patience = max(PATIENCE_STEPS, PATIENCE_EPOCHS * len(y) / BATCH)
    best = layers.copy()
    lowest_loss = np.inf
    step = best_step = 0
    for _ in range(EPOCHS):
        order = rng.permutation(len(y))
        step = _epoch(layers, moments, X[order], y[order], density, step)
        loss = _loss(layers, judged_X, judged_y, density)
        if loss < lowest_loss:
            best = layers.copy()
            lowest_loss = loss
            best_step = step
        elif step - best_step > patience:
            break

    # The last layer takes over the scaling of y, so that the network gives degrees.
    best[OUTPUT, :, MEAN] *= scale
    best[OUTPUT, BIAS, MEAN] += centre
    best[OUTPUT, BIAS, LOG_SD] += np.log(scale)
    return best


def train_networks(X: np.ndarray, y: np.ndarray, development: Data | None, density: bool, seed: int) -> np.ndarray:
    """A network for each column of (n, angles) `y`."""
    networks = []
    for angle, targets in enumerate(y.T):
        held_out = None if development is None else (development[0], development[1][:, angle])
        networks.append(train_network(X, targets, held_out, density, seed))
    return np.array(networks)


def network_outputs(networks: np.ndarray, X: np.ndarray) -> np.ndarray:
    """(2, n, angles): the means, and the logs of the standard deviations."""
    return np.array([forward(layers, X) for layers in networks]).T
