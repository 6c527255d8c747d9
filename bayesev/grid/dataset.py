"""A grid's results as a Dataset that follows the CF conventions."""

from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.cf_attributes import OF_CELLS, attribute, named_by
from bayesev.gev.regression import with_slopes
from bayesev.grid.task import OF_PEAKS, STATUSES, Task

_MEASURED = object()  # in the units of the data
# Each result's long name and units.
RESULTS: dict[str, tuple[str, Any]] = {
    "mu": ("GEV location", _MEASURED),
    "tau": ("GEV scale", _MEASURED),
    "xi": ("GEV shape, positive for a heavy tail", "1"),
    "return_level": ("return level", _MEASURED),
    "predictive_level": ("predictive (expected-probability) level", _MEASURED),
    "location_slope": ("change in mu for one unit", _MEASURED),
    "scale_slope": ("change in log tau for one unit", "1"),
    "proportional_slope": ("change in every log level for one unit", "1"),
    "probability_ratio": ("probability over that in the other climate", "1"),
    "intensity_change": ("return level less that in the other climate", _MEASURED),
    "percent_change": ("the same, in per cent of a positive level", "percent"),
    "event_period": ("return period of the event", "year"),
    "event_ratio": ("the event's probability over that in the other climate", "1"),
    "event_change": ("the event less one as rare in the other climate", _MEASURED),
    "mu_mle": ("maximum-likelihood mu", _MEASURED),
    "tau_mle": ("maximum-likelihood tau", _MEASURED),
    "xi_mle": ("maximum-likelihood xi", "1"),
    "tv_distance": ("distance from the Laplace approximation", "1"),
    "trend": ("rank correlation of the extremes with time", "1"),
    "trend_p": ("p-value of the rank correlation with time", "1"),
    "n": ("number of blocks used", None),
    "n_censored": ("number of values that count only as being low", "1"),
    "independent_share": ("share of the years that count as independent", "1"),
    "status": ("status of the fit", None),
}


def described(results: xr.Dataset, task: Task, source: xr.DataArray) -> xr.Dataset:
    """Add CF's coordinates, long names and units to the results, and put the cells' axes last."""
    coords = {
        "period": ("period", task.periods, {"long_name": "return period", "units": "year"}),
        "quantile": ("quantile", task.quantiles, {"long_name": "posterior quantile", "units": "1"}),
        **{f"{part}_covariate": names for part, names in with_slopes(task.model.terms).items()},
    }
    results = results.set_coords(OF_PEAKS) if task.finds_peaks else results
    variables = {}
    for name, shape in ((name, shape) for name, shape in task.shapes.items() if name in RESULTS):
        long_name, units = RESULTS[name]
        attrs = {"long_name": long_name, "units": task.units if units is _MEASURED else units}
        if units is _MEASURED and task.axis.metadata.measure.is_temperature:
            kind = "on_scale" if name.endswith(("mu", "mu_mle", "level")) else "difference"
            attrs["units_metadata"] = f"temperature: {kind}"
        variable = results[name].variable.transpose(*shape, ...)
        variables[name] = variable.dims, variable.data, {k: v for k, v in attrs.items() if v}
    dataset = xr.Dataset(coords={**results.coords, **coords}).assign(variables)
    flags = {
        "flag_values": np.arange(len(STATUSES), dtype="int8"),
        "flag_meanings": " ".join(STATUSES),
    }
    dataset = dataset.assign(
        n=dataset["n"].astype("int32"), status=dataset["status"].astype("int8").assign_attrs(flags)
    )
    _keep_references(dataset, source)
    return dataset


def _keep_references(dataset: xr.Dataset, source: xr.DataArray) -> None:
    """Name the grid's mapping and measures if they came along. Its bounds cannot come along."""
    references = {
        key: text
        for key in OF_CELLS
        if (text := attribute(source, key)) and set(named_by(key, text)) <= set(dataset.coords)
    }
    for name in list(dataset.variables):
        if name in dataset.coords:
            dataset[name] = variable = dataset[name].variable.copy(deep=False)
            dataset[name].attrs = {k: v for k, v in variable.attrs.items() if k != "bounds"}
            dataset[name].encoding = {}
        else:
            dataset[name].encoding.update(references)
