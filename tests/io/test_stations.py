"""A table of stations gives its stations, and nothing else."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from support import gev_sample, no_warnings

import bayesev as bev
from bayesev.cli import main

YEARS = pd.RangeIndex(1981, 2021, name="year")
TABLE = pd.DataFrame({name: gev_sample(40, 0.1, seed) for seed, name in enumerate("ABCDEF")}, YEARS)


def test_the_year_of_a_polars_table_is_no_site():
    table = pl.DataFrame(TABLE.reset_index().to_dict("list"))
    assert bev.fit_gev_region(table, random_seed=1).posterior["site"].values.tolist() == list(TABLE)


@pytest.mark.parametrize("table", [TABLE, TABLE.drop(1990)], ids=["whole", "a year absent"])
def test_years_may_be_the_columns(table):
    stations = bev.read_stations(table.T)
    assert {name: each.series.to_dict() for name, each in stations.items()} == table.to_dict()


@pytest.mark.parametrize(
    "column",
    [
        {"mean_tmax": TABLE.mean(axis=1) + 1},
        {"total": TABLE.sum(axis=1).round()},
        {"everywhere": TABLE.mean(axis=1)},
    ],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_sums_up_the_others_is_refused(column):
    with pytest.raises(bev.InputError, match=f"at {next(iter(column))}: .*remove it"):
        bev.fit_gev_region(TABLE.assign(**column))


def test_a_site_is_judged_by_its_values_and_not_by_its_name():
    names = ["N", "Index", "Max", *TABLE.columns[3:]]
    tree = bev.fit_gev_region(TABLE.set_axis(names, axis=1), draws=50)
    assert list(tree.posterior["site"]) == names


def test_low_outliers_of_usgs_files_are_censored_as_by_the_command(tmp_path):
    for name, column in TABLE.items():
        flows = (100 * column).round().mask(YEARS < 1984, pd.Series([1, 2, 4], YEARS[:3]))
        rows = "".join(f"{year}-03-01,{flow:g},\n" for year, flow in flows.items())
        (tmp_path / f"{name}.csv").write_text("peak_dt,peak_va,peak_cd\n" + rows)
    records = {name: bev.read_record(tmp_path / f"{name}.csv") for name in TABLE}
    with no_warnings():
        tree = bev.fit_gev_region(records, draws=10_000, random_seed=0)
    printed = json.loads(CliRunner().invoke(main, ["region", str(tmp_path), "--json"]).stdout)
    assert np.isfinite(tree.constant_data["censored_at"]).sum() >= 3 * len(records)
    assert printed["xi_mean"]["median"] == pytest.approx(
        float(tree.posterior["xi_mean"].median()), abs=1e-4
    )


@pytest.mark.parametrize(
    ("headings", "units"),
    [
        (["Gary (IN)", "Ely (NV)"], {"Gary (IN)": None, "Ely (NV)": None}),
        (["Gary (IN)", "Ely (IN)"], {"Gary": "IN", "Ely": "IN"}),
        (["Gary (in)", "Ely (NV)"], {"Gary": "in", "Ely (NV)": None}),
    ],
)
def test_a_state_among_states_is_no_unit(headings, units):
    stations = bev.read_stations(TABLE.iloc[:, :2].set_axis(headings, axis=1))
    assert {name: record.units for name, record in stations.items()} == units
