// Penalised linear models.
#include "bindings/arrays.h"
#include "glm/fit.h"
#include "glm/ridge.h"

namespace pyprep::bindings {
namespace {

using namespace py::literals;

// `classes` is 0 for squared loss.
Loss read_loss(Arguments& in, const Sample& sample, py::handle y, Index classes) {
  Loss loss;
  const Index n = sample.x.rows;
  loss.weights = sample.weights;
  if (y.is_none()) throw py::value_error("y is missing.");
  if (classes == 0) {
    loss.family = Family::kSquared;
    loss.targets = in.vector(y, n, "y");
    return loss;
  }
  loss.outputs = Loss::outputs_for(classes);
  loss.labels = in.vector<std::int32_t>(y, n, "y");
  const auto [least, most] = std::minmax_element(loss.labels, loss.labels + n);
  if (*least < 0 || *most >= classes) throw py::value_error("A class index is out of range.");
  return loss;
}

const char* name_of(Stop stop) {
  constexpr const char* kNames[] = {"converged", "max_iter", "stalled", "separable", "requested"};
  return kNames[static_cast<int>(stop)];
}

// `given` is a pyprep._solver.Options.
FitOptions read_options(Arguments& in, py::handle given, Index features, Index outputs) {
  FitOptions options;
  const View path = in.matrix(given.attr("strengths"), -1, 2, "The path");
  if (path.rows == 0) throw py::value_error("The path is empty.");
  for (Index i = 0; i < path.rows; ++i) options.path.push_back({path(i, 0), path(i, 1)});
  options.factors = in.array(given.attr("factors"), features, "penalty_factor");
  options.fit_intercept = given.attr("fit_intercept").cast<bool>();
  options.intercept_scaling = given.attr("intercept_scaling").cast<double>();
  options.positive = given.attr("positive").cast<bool>();
  options.coordinate_descent = given.attr("coordinate_descent").cast<bool>();
  options.newton = {given.attr("tol").cast<double>(), given.attr("max_iter").cast<Index>(),
                    given.attr("gap_limit").cast<double>()};
  if (const py::object start = given.attr("start"); !start.is_none()) {
    options.start = in.matrix(start, outputs, features + 1, "The warm start").eigen();
  }
  if (!given.attr("monitor").is_none()) {
    options.monitor = [given](const NewtonSummary& summary, const std::function<Matrix()>& model) {
      Matrix current = model();
      bool stop = false;
      with_gil([&] {
        stop = py::bool_(given.attr("monitor")(summary.iterations, summary.objective,
                                               summary.excess, to_numpy(std::move(current))));
      });
      return stop;
    };
  }
  return options;
}

py::tuple to_python(Path path) {
  py::list summaries;
  for (const NewtonSummary& s : path.summaries) {
    summaries.append(py::make_tuple(name_of(s.stop), s.iterations, s.excess, s.gap));
  }
  return py::make_tuple(to_numpy(std::move(path.models)), summaries, path.largest_pull);
}

py::tuple fit(py::handle x, py::handle moments, py::handle y, py::handle weights, Index classes,
              py::handle given) {
  Arguments in;
  Sample sample = in.sample(x, moments, weights, true);
  const Loss loss = read_loss(in, sample, y, classes);
  const FitOptions options = read_options(in, given, sample.x.cols, loss.outputs);
  Path path;
  without_gil(kInfinity,
              [&] { path = fit_path(sample.x, std::move(sample.moments), loss, options); });
  return to_python(std::move(path));
}

// An evaluation travels as one vector, so that those of many chunks add up.
py::array evaluate(py::handle x, py::handle moments, py::handle y, py::handle weights,
                   Index classes, py::handle given, py::handle scale, py::handle point) {
  Arguments in;
  const Sample sample = in.sample(x, moments, weights, true);
  const Loss loss = read_loss(in, sample, y, classes);
  const Index p = sample.x.cols;
  const FitOptions options = read_options(in, given, p, loss.outputs);
  const Array column_scale = in.matrix(scale, 1, p, "The scale").eigen().transpose();
  const Matrix at = in.matrix(point, p + 1, loss.outputs, "The point").eigen();
  return matrix_from(kInfinity, [&] {
    const Evaluation e = evaluate_rows(sample.x, sample.moments, loss, options, column_scale, at);
    Matrix packed(1, 2 + e.gradient.size() + e.hessian.size());
    flat(packed) << e.totals.loss, e.totals.errors, flat(e.gradient), flat(e.hessian);
    return packed;
  });
}

py::tuple fit_remote(Index rows, py::handle some_rows, py::handle summary,
                     const py::array& class_weights, py::handle given,
                     const py::function& evaluate_all) {
  Arguments in;
  const Sample sample = in.sample(some_rows, summary, py::none(), true);
  const Moments& moments = sample.moments;
  const Vector totals = in.array(class_weights, class_weights.size(), "The class weights");
  if (totals.size() < 2) throw py::value_error("There must be at least two classes.");
  const FitOptions options =
      read_options(in, given, length(moments), Loss::outputs_for(totals.size()));
  const auto round = [&](const Moments& bulk, const Array& scale, const Matrix& point) {
    Evaluation e;
    with_gil([&] {
      Arguments reply;
      const Index size = point.size();
      const py::object sums =
          evaluate_all(to_numpy(bulk), to_numpy(Vector(scale)), to_numpy(point));
      const double* v = reply.matrix(sums, 1, 2 + size + size * size, "The evaluation").data;
      e = {{v[0], v[1]},
           Eigen::Map<const Matrix>(v + 2, point.rows(), point.cols()),
           Eigen::Map<const Matrix>(v + 2 + size, size, size)};
    });
    return e;
  };
  Path path;
  without_gil(kInfinity,
              [&] { path = fit_remote_path(rows, sample.x, moments, totals, options, round); });
  return to_python(std::move(path));
}

py::array ridge(py::handle x, py::handle moments, py::handle y, py::handle weights, bool center,
                py::handle alphas) {
  Arguments in;
  const Sample sample = in.sample(x, moments, weights, center);
  const View targets = in.matrix(y, sample.x.rows, -1, "y");
  const Array strengths = in.matrix(alphas, 1, targets.cols, "alpha").eigen().transpose();
  return matrix_from(sample.x.entries(),
                     [&] { return ridge_weights(sample, targets.eigen(), strengths); });
}

}  // namespace

void bind_glm(py::module_& m) {
  m.def("fit_path", &fit, "x"_a, "moments"_a, "y"_a, "weights"_a, "classes"_a, "options"_a);
  m.def("evaluate_rows", &evaluate, "x"_a, "moments"_a, "y"_a, "weights"_a, "classes"_a,
        "options"_a, "scale"_a, "point"_a);
  m.def("fit_remote_path", &fit_remote, "rows"_a, "some_rows"_a, "moments"_a, "class_weights"_a,
        "options"_a, "evaluate"_a);
  m.def("ridge", &ridge, "x"_a, "moments"_a, "y"_a, "weights"_a, py::kw_only(), "center"_a,
        "alphas"_a);
}

}  // namespace pyprep::bindings
