"""Check a change of variables without sampling: by its density, its Jacobian and its reach."""

import numpy as np
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.model.transform.conditioning import remove_value_transforms

import bayesev as bev


def log_prior(prior, tau, xi):
    return bev.shape_prior(prior).log_g(xi) - np.log(tau)


class Coordinates:
    """A model's sampler space as one vector, and the named variables that it gives."""

    def __init__(self, model, names):
        self.names, point = names, model.initial_point()
        self.start, self.layout = DictToArrayBijection.map(point)
        outputs = [model.logp(), *model.replace_rvs_by_values([model[name] for name in names])]
        self.function = model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore")

    def __call__(self, x):
        with np.errstate(all="ignore"):
            logp, *values = self.function(DictToArrayBijection.rmap(RaveledVars(x, self.layout)))
        return float(logp), dict(zip(self.names, values))

    def log_jacobian(self, x):
        def flat(x):
            return np.concatenate([np.ravel(value) for value in self(x)[1].values()])

        return np.linalg.slogdet([flat(x + h) - flat(x - h) for h in 1e-5 * np.eye(len(x))])[
            1
        ] - len(x) * np.log(2e-5)

    def points(self, count, spread=1.0):
        return self.start + spread * np.random.default_rng(1).normal(size=(count, len(self.start)))

    def of(self, prefix):
        """The places in the vector of the variables whose names start so."""
        names = [name for name, _, size, _ in self.layout for _ in range(size)]
        return [i for i, name in enumerate(names) if name.startswith(prefix)]


def assert_same_density(coordinates, log_density, tolerance=1e-5):
    """The sampler's density is `log_density` of the named variables, times the Jacobian."""
    for x in coordinates.points(4, 0.5):
        logp, values = coordinates(x)
        assert np.isfinite(logp)
        np.testing.assert_allclose(
            logp, log_density(**values) + coordinates.log_jacobian(x), 1e-9, tolerance
        )


def assert_reaches_the_edge(coordinates, log_density, raw, name):
    """Each coordinate of `raw` moves `name` all the way to where the density ends, if it does."""
    edges = 0
    for x in coordinates.points(2, 0.5):
        for i in coordinates.of(raw):
            for side in (-1, 1):
                step = side * np.eye(len(x))[i]
                values, further = (coordinates(x + far * step)[1] for far in (300, 600))
                if np.abs(further[name] - values[name]).max() > 1:
                    continue  # it has no edge on this side
                outward = np.sign(values[name] - coordinates(x)[1][name])
                inside, outside = (
                    log_density(**values | {name: values[name] + shift * outward})
                    for shift in (-1e-3, 1e-6)
                )
                assert np.isfinite(inside)
                assert outside == -np.inf
                edges += 1
    assert edges


def assert_has_the_density_of(fit, model):
    """At some of the fit's draws, the model's log density differs from `lp` by a constant."""
    logp, differences = remove_value_transforms(model).compile_logp(), []
    for draw in range(10):
        point = {name: each.values[0, draw] for name, each in fit.posterior.items()}
        if "gev" in model.named_vars:
            point = {"gev": np.array([point["mu"], point["tau"], point["xi"]])}
        differences.append(logp(point) - fit.sample_stats["lp"].values[0, draw])
    errors = np.sort(np.abs(differences - np.median(differences)))
    assert errors[-2] < 5e-4
    assert errors[-1] < 0.01  # `lp` is interpolated, and less exactly beside the end point
