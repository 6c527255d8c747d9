from bayesev.core import compilation


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    def read_only(self):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", read_only)
    assert compilation.kernel(lambda x: 2 * x)(2) == 4


def test_an_inner_function_serves_several_kernels():
    half = compilation.inner(lambda x: x / 2)
    quarter = compilation.inner(lambda x: half(half(x)))
    assert compilation.kernel(lambda x: quarter(x) + half(x))(8.0) == 6
    assert compilation.kernel(lambda x: quarter(x) - half(x))(8.0) == -2
