"""The global temperature anomaly, and a record of heat to fit against it."""

from support import DATA, column

WARMING = column("gistemp.csv", "anomaly_c")
PHOENIX = DATA / "phoenix_summer.csv", "--column", "tmax_f", "--covariates", DATA / "gistemp.csv"
