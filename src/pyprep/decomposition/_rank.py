"""Choosing the number of components by Minka's approximation to the evidence.

T. Minka, "Automatic choice of dimensionality for PCA", NIPS 2000.
"""

import numpy as np
from scipy.special import gammaln

from pyprep._types import Array


def most_likely_rank(singular_values: Array, n_samples: float) -> int:
    """The rank, from 1 to p - 1, that explains all p singular values best."""
    p = len(singular_values)
    spectrum = (singular_values / (singular_values[0] or 1)) ** 2
    nonzero = np.count_nonzero(spectrum)
    if nonzero < p or p == 1:  # A model without noise beats any other.
        return max(int(nonzero), 1)

    log_n = np.log(n_samples)
    halves = (p - np.arange(p)) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    kept = np.cumsum(np.log(spectrum))
    tails = np.cumsum(spectrum[::-1])[::-1]
    evidence = np.full(p, -np.inf)
    pairs = 0.0  # The Hessian's terms that do not involve the noise variance.
    with np.errstate(divide="ignore", invalid="ignore"):
        for k in range(1, p):
            last, noise = spectrum[k - 1], tails[k] / (p - k)
            pairs += np.log(last - spectrum[k:]).sum()
            pairs += np.log(1 / last - 1 / spectrum[: k - 1]).sum()
            free = p * k - k * (k + 1) / 2
            hessian = pairs + (p - k) * np.log(1 / noise - 1 / spectrum[:k]).sum()
            evidence[k] = (
                prior[k - 1]
                - n_samples / 2 * (kept[k - 1] + (p - k) * np.log(noise))
                + (free + k) / 2 * (np.log(2 * np.pi) - log_n)
                - hessian / 2
            )
    # Between tied eigenvalues the approximation does not hold.
    return max(int(np.where(np.isfinite(evidence), evidence, -np.inf).argmax()), 1)
