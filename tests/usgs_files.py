"""A made-up USGS file of annual peaks."""

USGS = """# Made up
#  USGS 01000000 MADE-UP CREEK NEAR NOWHERE
agency_cd|site_no|peak_dt|peak_tm|peak_va|peak_cd|gage_ht|gage_ht_cd|year_last_pk
5s|15s|10d|6s|8s|33s|8s|27s|4s
USGS|01000000|1901-00-00||||22.9
USGS|01000000|1913-03-25||9000|7|20.1
USGS|01000000|1930-05-01||400|O|3.0
USGS|01000000|1946-10-02|14:00|300||2.5
USGS|01000000|1948-00-00||0.00|Bm|
USGS|01000000|1949-04-01||50|4,Bd|1.0
USGS|01000000|1950-04-01||700|5|5.0
USGS|01000000|1951-04-01||8000|3|9.0
USGS|01000000|1952-04-01||900||5.5
""".replace("|", "\t")
GAUGED = {1947: 300, 1948: 0, 1949: 50, 1950: 700, 1952: 900}


def censored_years(extremes):
    return extremes.censored_years.value_counts().to_dict()
