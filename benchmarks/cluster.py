"""From a daily grid in Zarr, larger than the workers' memory, to attribution maps under dask."""

import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from distributed import Client, LocalCluster
from timing import print_table

import bayesev as bev

DAYS = pd.date_range("1961-01-01", "2020-12-31")
WARMING = pd.Series(np.linspace(0, 1, 60) ** 2, range(1961, 2021))
LATS, LONS, CHUNK = 120, 240, 20
LIMIT = 1e9  # bytes for each worker
GLOBE = 720 * 1440


def write_store(path):
    """Simulated daily heat, with seasons and warming."""
    shape, chunks = (len(DAYS), LATS, LONS), (-1, CHUNK, CHUNK)
    noise = da.random.default_rng(1).standard_normal(shape, chunks=chunks, dtype="float32")
    mean = 290 - 8 * np.cos(DAYS.day_of_year / 58.1) + 1.5 * WARMING[DAYS.year].to_numpy()
    values = 3 * noise + np.asarray(mean, "float32")[:, None, None]
    coords = {"time": DAYS, "lat": np.arange(LATS) / 4, "lon": np.arange(LONS) / 4}
    array = xr.DataArray(values, coords, name="tasmax", attrs={"units": "K"})
    array.to_zarr(path, consolidated=False, encoding={"tasmax": {"compressors": None}})


def maps_of(array):
    options = {"location": {"warming": WARMING}, "versus": {"warming": 0.0}, "event_year": 2018}
    return bev.fit_gev_grid(bev.block_maxima(array), **options).compute()


def peak_memory():
    """In MB. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def on_cluster(array, workers, kill_after=None):
    """Return the maps, the seconds and the most memory that a worker has used."""
    settings = {"threads_per_worker": 1, "memory_limit": LIMIT, "dashboard_address": None}
    with LocalCluster(n_workers=workers, **settings) as cluster, Client(cluster) as client:
        maps_of(array[:, : 2 * CHUNK : CHUNK, :2])  # so that the workers have imported bayesev
        victim = next(iter(client.run(os.getpid).values()))
        if kill_after:
            threading.Timer(kill_after, os.kill, (victim, signal.SIGKILL)).start()
        start = time.perf_counter()
        maps = maps_of(array)
        taken = time.perf_counter() - start
        assert (victim not in client.run(os.getpid).values()) == bool(kill_after)
        return maps, taken, max(client.run(peak_memory).values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_store(store := f"{folder}/heat.zarr")
        daily = xr.open_zarr(store, consolidated=False)["tasmax"]
        runs = {"1": on_cluster(daily, 1), "2": on_cluster(daily, 2)}
        runs["2, of which one is killed"] = on_cluster(daily, 2, kill_after=runs["2"][1] / 2)
    first, alone, _ = runs["1"]
    print(f"{daily.nbytes / 1e9:.1f} GB, in workers that may use {LIMIT / 1e9:.0f} GB each.\n")
    rows = [
        [name, f"{taken:.0f}", f"{peak:.0f}", "yes" if maps.identical(first) else "NO"]
        for name, (maps, taken, peak) in runs.items()
    ]
    print_table(["Workers", "Seconds", "A worker's peak MB", "The same maps"], rows)
    print(
        f"\nA global quarter-degree map takes {alone * GLOBE / LATS / LONS / 60:.0f} core-minutes."
    )
