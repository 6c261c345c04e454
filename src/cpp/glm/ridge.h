// Ridge regression by a direct solve, which all the targets share.
#pragma once

#include "linalg/pca.h"

namespace pyprep {

// The weights, one column per target, that minimise sum(w_i residual_i^2) + alpha |weights|^2.
// `targets` are already centred if the sample is. Where there are many minimisers, the shortest.
Matrix ridge_weights(const Sample& sample, Matrix targets, const Array& alphas);

}  // namespace pyprep
