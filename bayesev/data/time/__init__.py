"""Time, for tables, pandas, xarray and NetCDF alike: when each value is, and what it covers."""
