def test_flags_count_whatever_the_case_of_the_header(read):
    rows = "".join(f'US1,2000-01-0{day},{day},",{"X" * (day == 5)},0"\n' for day in range(1, 7))
    assert read("Station,Date,Prcp,Prcp Attributes\n" + rows).series.sum() == 16
