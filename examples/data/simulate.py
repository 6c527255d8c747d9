"""Write the example data that are simulated. None of them was measured anywhere."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist

HERE = Path(__file__).parent
WARMING = pd.read_csv(HERE / "gistemp.csv", index_col=0).squeeze()


def gauges(rng, count=40):
    """Rain grows with height, to the west, and by 7% a degree. Near gauges share their storms."""
    names = pd.Index([f"G{i:02}" for i in range(1, count + 1)], name="station")
    places = pd.DataFrame(rng.uniform([-9, 52.3], [-6.5, 54], (count, 2)), names, ["lon", "lat"])
    places["elevation"] = rng.gamma(2, 90, count).round()
    distances = cdist(*[places[["lon", "lat"]] * [66, 111]] * 2)
    warming = WARMING.loc[1974:2023]
    scores = rng.multivariate_normal(np.zeros(count), np.exp(-distances / 25), len(warming))
    sizes = np.exp(0.0008 * places["elevation"] - 0.12 * (places["lon"] + 8)).to_numpy()
    rain = stats.genextreme.ppf(stats.norm.cdf(scores), -0.1, 32, 8) * sizes
    table = pd.DataFrame(rain, warming.index, names).mul(np.exp(0.07 * warming), axis=0)
    is_open = table.index.to_numpy()[:, None] >= rng.integers(1965, 2009, count)
    table.where(is_open).round(1).to_csv(HERE / "simulated_rain.csv")
    places.round(3).to_csv(HERE / "simulated_gauges.csv")
    new = {
        "name": ["Dam", "Town"],
        "lon": [-8.4, -7.0],
        "lat": [53.1, 53.4],
        "elevation": [310, 60],
    }
    pd.DataFrame(new).to_csv(HERE / "simulated_places.csv", index=False)


if __name__ == "__main__":
    gauges(np.random.default_rng(1))
