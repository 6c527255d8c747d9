from bayesev.numerics import compilation


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    def read_only(self):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", read_only)
    assert compilation.kernel(lambda x: 2 * x)(2) == 4
