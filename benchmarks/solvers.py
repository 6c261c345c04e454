"""Cases for penalised linear models, judged by the objective that they reach.

Every objective is the mean loss plus
``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``, with a free intercept.
For logistic regression ``alpha = 1 / (C * n_samples)``.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from .case import Call, Case, Options, Peer
from .data import Data, Table
from .libraries import OURS, SKLEARN, Library

_NO_LIMIT = 100_000
_MAX_HESSIAN_ORDER = 2000  # Peers that form the whole Hessian sit out above this.
_FOLDS = 5


def logistic_case(table: Table, C: float, l1_ratio: float, goal: float = 3) -> Case:
    def prepare(library: Library, data: Data, options: Options) -> Call:
        X, y = data.X, data.y
        alpha = 1 / (C * len(y))
        if library.name == "adelie":
            return _adelie(library, data, "binomial", [alpha], l1_ratio, options)
        if library.name == "glum":
            model = _glum(library, "binomial", l1_ratio, options, alpha=alpha)
        elif library.name == "skglm":
            model = library.package.SparseLogisticRegression(
                alpha=alpha, l1_ratio=l1_ratio, **options
            )
        elif library.name == "dask-ml":  # Only L2 is compared.
            model = library.LogisticRegression(C=C, **options)
        else:
            model = library.LogisticRegression(C=C, l1_ratio=l1_ratio, **options)
        return lambda: weights(model.fit(X, y))

    def objective(result: Any, data: Data) -> list[float]:
        return [logistic_objective(data, *result, C, l1_ratio)]

    def accuracy(result: Any, data: Data) -> float:
        positive = _scores(data.X_test, *result)[:, 0] > 0
        return float(np.mean(positive == data.y_test))

    return Case(
        f"logistic {_penalty_name(l1_ratio)} C={C:g}",
        table,
        prepare,
        objective,
        goal,
        _logistic_peers(table, l1_ratio),
        defaults=Peer(SKLEARN, "defaults"),
        accuracy=accuracy if table.held_out else None,
    )


def path_case(table: Table, goal: float) -> Case:
    """Time a binary L1 path: 100 points, two decades up from the empty model."""

    def grid(data: Data) -> Any:
        first = 1 / np.abs(data.X.T @ (data.y - data.y.mean())).max()
        return np.geomspace(first, 100 * first, 100)

    def prepare(library: Library, data: Data, options: Options) -> Call:
        X, y, Cs = data.X, data.y, grid(data)
        alphas = 1 / (Cs * len(y))

        def ours() -> Any:
            path = library.logistic_path(X, y, l1_ratio=1.0, Cs=Cs)
            return path.coefs, path.intercepts

        def glum() -> Any:
            search = {"alpha_search": True, "alpha": list(alphas)}
            model = _glum(library, "binomial", 1.0, options, **search).fit(X, y)
            return model.coef_path_, model.intercept_path_

        def separate_fits() -> Any:
            models = (
                library.LogisticRegression(C=C, l1_ratio=1, **options) for C in Cs
            )
            return tuple(zip(*(weights(m.fit(X, y)) for m in models), strict=True))

        if library.name == "adelie":
            return _adelie(library, data, "binomial", alphas, 1.0, options)
        return {OURS: ours, "glum": glum, SKLEARN: separate_fits}[library.name]

    def objectives(result: Any, data: Data) -> list[float]:
        points = zip(*result, grid(data), strict=True)
        return [logistic_objective(data, *point, 1.0) for point in points]

    able = [p for p in _logistic_peers(table, 1.0) if p.library != "skglm"]
    peers = sorted(able, key=lambda peer: peer.library != "adelie")
    peers = [peer for peer in peers if peer.variant != "saga"]
    return Case("logistic_path L1", table, prepare, objectives, goal, peers)


def cross_validation_case(table: Table, l1_ratio: float, goal: float) -> Case:
    """Time LogisticRegressionCV, judged by the path of its first fold."""
    Cs = np.geomspace(1e-3, 1, 10)

    def folds(data: Data) -> list[tuple[Any, Any]]:
        rows = np.arange(len(data.y))
        fold = rows % _FOLDS
        return [(rows[fold != k], rows[fold == k]) for k in range(_FOLDS)]

    def prepare(library: Library, data: Data, options: Options) -> Call:
        model = library.LogisticRegressionCV(
            Cs=Cs,
            l1_ratios=(l1_ratio,),
            cv=folds(data),
            scoring="neg_log_loss",
            use_legacy_attributes=False,
            n_jobs=None if library.name == OURS else library.threads,
            **options,
        )
        return lambda: model.fit(data.X, data.y).coefs_paths_[0, 0]

    def objectives(path: Any, data: Data) -> list[float]:
        train = folds(data)[0][0]
        fold = Data(data.X[train], data.y[train])
        return [
            logistic_objective(fold, point[:, :-1], point[:, -1], C, l1_ratio)
            for point, C in zip(path, Cs, strict=True)
        ]

    peers = [
        replace(peer, threaded=True)  # Folds run in parallel.
        for peer in _logistic_peers(table, l1_ratio)
        if peer.library in (SKLEARN, "intelex")
    ]
    call = f"LogisticRegressionCV {_penalty_name(l1_ratio)}"
    return Case(call, table, prepare, objectives, goal, peers)


def least_squares_case(table: Table, l1_ratio: float, goal: float) -> Case:
    """Time Ridge, ElasticNet or Lasso, at a 20th of the alpha that empties Lasso."""
    name = {0: "Ridge", 1: "Lasso"}.get(l1_ratio, "ElasticNet")

    def strength(data: Data) -> float:
        return float(np.abs(data.X.T @ (data.y - data.y.mean())).max() / 20)

    def prepare(library: Library, data: Data, options: Options) -> Call:
        alpha = strength(data) / len(data.y)
        if library.name == "adelie":
            return _adelie(library, data, "gaussian", [alpha], l1_ratio, options)
        if library.name == "glum":
            model = _glum(library, "normal", l1_ratio, options, alpha=alpha)
        else:
            owner = library.package if library.name == "skglm" else library
            mix = {"l1_ratio": l1_ratio} if name == "ElasticNet" else {}
            alpha = strength(data) if name == "Ridge" else alpha
            model = getattr(owner, name)(alpha=alpha, **mix, **options)
        return lambda: weights(model.fit(data.X, data.y))

    def objective(result: Any, data: Data) -> list[float]:
        residuals = _scores(data.X, *result)[:, 0] - data.y
        penalty = strength(data) * _penalty(result[0], l1_ratio)
        return [(residuals @ residuals / 2 + penalty) / len(data.y)]

    peers = _elastic_net_peers(table) if l1_ratio else _ridge_peers(table)
    return Case(name, table, prepare, objective, goal, peers)


def weights(model: Any) -> tuple[Any, Any]:
    return model.coef_, model.intercept_


def logistic_objective(
    data: Data, coef: Any, intercept: Any, C: float, l1_ratio: float
) -> float:
    scores = _scores(data.X, coef, intercept)
    if scores.shape[1] == 1:
        losses = np.logaddexp(0, (1 - 2 * data.y) * scores[:, 0])
    else:
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), data.y]
    return float((losses.sum() + _penalty(coef, l1_ratio) / C) / len(losses))


def _dense(coef: Any) -> Any:
    return np.atleast_2d(coef.toarray() if sparse.issparse(coef) else coef).astype(
        float
    )


def _scores(X: Any, coef: Any, intercept: Any) -> Any:
    X = X if sparse.issparse(X) else np.asarray(X)
    return X @ _dense(coef).T + np.ravel(intercept)


def _penalty(coef: Any, l1_ratio: float) -> float:
    coef = _dense(coef)
    return l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2


def _penalty_name(l1_ratio: float) -> str:
    return {0: "L2", 1: "L1"}.get(l1_ratio, "elastic net")


def _glum(
    library: Library, family: str, l1_ratio: float, options: Options, **strength: Any
) -> Any:
    return library.package.GeneralizedLinearRegressor(
        family=family,
        l1_ratio=l1_ratio,
        gradient_tol=options["tol"],
        max_iter=1000,
        **strength,
    )


def _adelie(
    library: Library,
    data: Data,
    family: str,
    alphas: Any,
    l1_ratio: float,
    options: Options,
) -> Call:
    adelie, threads = library.package, library.threads

    def call() -> Any:
        if sparse.issparse(data.X):
            X = adelie.matrix.sparse(data.X.tocsc(), n_threads=threads)
        else:
            X = np.asfortranarray(data.X)
        state = adelie.grpnet(
            X,
            getattr(adelie.glm, family)(data.y.astype(data.X.dtype)),
            alpha=l1_ratio,
            lmda_path=np.array(alphas),
            tol=options["tol"],
            irls_tol=options["tol"],
            early_exit=False,
            progress_bar=False,
            n_threads=threads,
        )
        return state.betas, state.intercepts

    return call


def _solver(library: str, solver: str, tol: float, **options: Any) -> Peer:
    options |= {"solver": solver, "max_iter": _NO_LIMIT, "random_state": 0}
    serial = solver in ("liblinear", "sag", "saga")
    return Peer(library, solver, options, tol, threaded=not serial)


_ADELIE = Peer("adelie", tol=1e-7)
_GLUM = Peer("glum", tol=1e-4)
_SKGLM = Peer("skglm", options={"max_iter": 1000}, tol=1e-4, threaded=False)


def _logistic_peers(table: Table, l1_ratio: float) -> list[Peer]:
    """List the solvers that can fit the problem, the likeliest winners first."""
    binary = table.classes == 2
    order = table.columns * (1 if binary else table.classes)
    has_hessian = order <= _MAX_HESSIAN_ORDER
    narrow = table.columns <= 100 and has_hessian
    wide = table.columns > table.rows and not table.is_sparse
    liblinear = _solver(SKLEARN, "liblinear", 1e-4, intercept_scaling=100)
    cholesky = _solver(SKLEARN, "newton-cholesky", 1e-4)
    if l1_ratio:
        candidates = [
            (_solver(SKLEARN, "newton-cd-gram", 1e-4), has_hessian and not wide),
            (_GLUM, binary and narrow),
            (_SKGLM, binary and wide),
            (liblinear, binary and l1_ratio == 1),
            (_SKGLM, binary and not wide),
            (_solver(SKLEARN, "newton-cd", 1e-4), True),
            (_solver(SKLEARN, "saga", 1e-3), True),
        ]
    else:
        candidates = [
            (cholesky, has_hessian and (binary or order <= 300)),
            (_solver(SKLEARN, "newton-cg", 1e-5), True),
            (_solver("intelex", "newton-cg", 1e-3), not table.is_sparse),
            (_solver("intelex", "lbfgs", 1e-3), not table.is_sparse),
            (_solver(SKLEARN, "lbfgs", 1e-5), True),
            (cholesky, has_hessian and not binary and order > 300),
            (_GLUM, binary and narrow),
            (liblinear, binary),
            # On many correlated columns it needs thousands of passes.
            (_solver(SKLEARN, "sag", 1e-3), narrow or table.is_sparse),
        ]
    candidates += [(_GLUM, binary and has_hessian and not narrow), (_ADELIE, binary)]
    return [peer for peer, able in candidates if able]


def _elastic_net_peers(table: Table) -> list[Peer]:
    plain = {"max_iter": _NO_LIMIT}
    peers = [Peer(SKLEARN, "", plain, 1e-3), _SKGLM, _ADELIE]
    if not table.is_sparse:
        peers.append(Peer("intelex", "", plain, 1e-3))
        if table.columns <= _MAX_HESSIAN_ORDER:
            peers += [Peer(SKLEARN, "Gram", plain | {"precompute": True}, 1e-3), _GLUM]
    return peers


def _ridge_peers(table: Table) -> list[Peer]:
    iterative = [_solver(SKLEARN, name, 1e-4) for name in ("sparse_cg", "lsqr")]
    if table.is_sparse:
        return iterative
    direct = [Peer(SKLEARN, "cholesky", {"solver": "cholesky"})]
    if table.columns <= _MAX_HESSIAN_ORDER:
        direct.append(Peer("intelex"))
    return direct + iterative
