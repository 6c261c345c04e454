"""Seeded problems, and the objectives and optimality conditions in plain NumPy."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import log_softmax


def classification(rows=200, cols=8, classes=2, *, seed=0, density=1.0):
    """Correlated columns, and noisy labels among which every class occurs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, cols)) + 0.5 * rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < density
    effects = rng.normal(size=(cols, classes)) * (np.arange(cols) < 4)[:, None]
    y = (X @ effects + 1.5 * rng.gumbel(size=(rows, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X, y


def word_counts(rows, cols, classes=2, *, seed=0):
    """Documents of very different lengths, whose topics shift Zipf's law."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    owners = np.repeat(np.arange(rows), rng.lognormal(3.5, 1, rows).astype(int) + 1)
    words = (cols ** rng.random(len(owners))).astype(int) - 1
    words += (rng.random(len(owners)) < 0.3) * (words > 5) * 7 * y[owners]
    X = sparse.coo_array((np.ones(len(words)), (owners, words % cols)), (rows, cols))
    return X.tocsr(), y


def one_hot(rows, sizes, classes=2, *, seed=0):
    """Three numeric columns, then categories that follow Zipf's law, none dropped."""
    rng = np.random.default_rng(seed)
    blocks = [sparse.csr_array(rng.normal(size=(rows, 3)))]
    for size in sizes:
        levels = ((size + 1) ** rng.random(rows)).astype(int) - 1
        blocks.append(sparse.eye_array(size, format="csr")[levels])
    X = sparse.hstack(blocks, format="csr")
    effects = rng.normal(0, 0.6, (X.shape[1], classes))
    return X, (X @ effects + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def regression(rows=120, cols=8, targets=None, *, seed=0, density=1.0):
    X, _ = classification(rows, cols, seed=seed, density=density)
    rng = np.random.default_rng(seed + 1)
    y = X[:, :4] @ rng.normal(size=(4, targets or 1)) + 3
    y += rng.normal(size=y.shape)
    return X, y if targets else y[:, 0]


def weights_for(y, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 3, len(y))


def as_sparse(X, layout="csr", index=np.int32):
    X = sparse.csr_array(X).asformat(layout)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    return X


class Objective:
    """`sum(s * loss) + sum(l1 * |W| + l2 * W**2 / 2)`, with l1 and l2 by feature."""

    def __init__(self, X, y, l1, l2, *, weights=None, intercept=True, positive=False):
        self.X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
        self.y, self.l1, self.l2 = np.asarray(y), l1, l2
        self.s = np.ones(len(y)) if weights is None else weights
        self.intercept, self.positive = intercept, positive

    def _at(self, coef, intercept):
        W = np.atleast_2d(coef).astype(float)
        return W, *self.loss_and_slope(self.X @ W.T + intercept)

    def value(self, coef, intercept):
        W, loss, _ = self._at(coef, intercept)
        return self.s @ loss + (self.l1 * np.abs(W) + self.l2 * W**2 / 2).sum()

    def violation(self, coef, intercept):
        """The least subgradient's largest entry, per unit of weight and of spread."""
        W, _, slope = self._at(coef, intercept)
        share = self.s / self.s.sum()
        X = self.X - self.intercept * (share @ self.X)
        gradient = (slope * self.s[:, None]).T @ X + self.l2 * W
        pull = -gradient if self.positive else np.abs(gradient)
        least = np.where(
            W == 0, np.maximum(pull - self.l1, 0), gradient + self.l1 * np.sign(W)
        )
        spread = np.sqrt(share @ X**2 + self.l2 / self.s.sum())
        worst = np.abs(least / np.where(spread > 0, spread, 1)).max() / self.s.sum()
        return max(worst, self.intercept * np.abs(share @ slope).max())


class Logistic(Objective):
    def __init__(self, X, y, C, l1_ratio, factors=1.0, **more):
        strength = np.asarray(factors) / C
        super().__init__(X, y, strength * l1_ratio, strength * (1 - l1_ratio), **more)

    def loss_and_slope(self, scores):
        outputs = scores.shape[1]
        logits = np.hstack([0 * scores, scores]) if outputs == 1 else scores
        logs = log_softmax(logits, axis=1)
        truth = self.y[:, None] == np.unique(self.y)
        return -logs[truth], (np.exp(logs) - truth)[:, -outputs:]


class Squared(Objective):
    def loss_and_slope(self, scores):
        residual = scores - self.y[:, None]
        return residual[:, 0] ** 2 / 2, residual


def is_separable(X, y):
    """Whether some direction raises a row's margin and lowers none."""
    rows, units = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)
    margins = np.array(
        [
            np.kron(units[k] - unit, row)
            for row, k in zip(rows, y, strict=True)
            for unit in units
        ]
    )
    best = linprog(
        -margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)
    )
    return best.fun < -1e-6


def assert_optimal(objective, model, tight):
    """`tight` meets the optimality conditions, and `model` is within 1e-6 of it."""
    assert objective.violation(tight.coef_, tight.intercept_) < 1e-8
    best = objective.value(tight.coef_, tight.intercept_)
    assert objective.value(model.coef_, model.intercept_) <= best * (1 + 1e-6)


def assert_same_model(ours, theirs, atol=1e-6):
    """The same shapes, values and zeros."""
    for name in ("coef_", "intercept_"):
        actual, expected = getattr(ours, name), getattr(theirs, name)
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
