"""A lesson for flood and climate analysts: a design flood, a warming trend, and a region."""

from pathlib import Path

import pandas as pd

import bayesev as bev

DATA = Path(__file__).parent / "data"
ENDS = [0.025, 0.5, 0.975]

# 1. The Potomac's 100-year flood. A fit is 4,000 draws, so whatever you compute has an interval.
floods = bev.fit_gev(bev.read_record(DATA / "potomac.csv"), random_seed=1)
print("The 100-year flood:", bev.return_level(floods, 100).quantile(ENDS).values.round(-3))

# The median is passed too often, since the fit is uncertain. Design by the predictive level.
print(f"Design by {float(bev.predictive_level(floods, 100)):,.0f} cfs.")

# Would the distribution that your agency asks for give another answer?
print(bev.compare_distributions(floods, 100).round(1))
bev.report(floods, "potomac.html", title="Floods of the Potomac")

# 2. Phoenix's hottest days have warmed. A covariate lets the distribution move with the years.
heat = pd.read_csv(DATA / "phoenix_summer.csv", index_col="year")["tmax_f"]
warming = bev.fit_gev(heat, location={"year": heat.index}, resolution=1, random_seed=1)
slope = warming.posterior["location_slope"]
print("Degrees a decade:", (10 * slope).quantile(ENDS).values.round(2))

# Attribution asks how much likelier an event is in one climate than in another.
ratio = bev.probability_ratio(warming, 116, at={"year": 1990}, versus={"year": 1948})
print(bev.attribution_summary(ratio).round(3))

# 3. Stations can pool what they know. One heat wave makes the year's maximum at many of these 24,
# so they are worth far fewer independent records. The fit measures that, and allows for it.
stations = pd.read_csv(DATA / "northwest_heat.csv", index_col="year")
region = bev.fit_gev_region(stations, random_seed=1)
print(f"The stations are worth {region.independent_sites:.1f} independent ones.")
print(bev.region_summary(region, 100).filter(like="level").round(1).head())
bev.report(region, "northwest.html")
