"""How kernels are compiled and cached. Every use of numba's private parts is here."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types.misc import unliteral

from bayesev.core.progress import progress

_OPTIONS = {
    "error_model": "numpy",
    # With more than this, freshly compiled and cached kernels would round differently.
    "fastmath": {"reassoc"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "nogil": True,
    "_nrt": False,  # counting references is slow to compile and to run
}


@cache
def source_version(folder: Path) -> int:
    """Return a checksum of every file whose code can end up in the kernels of this folder."""
    shared = Path(__file__), Path(__file__).with_name("simd.py")
    sources = [file.read_bytes() for file in (*sorted(folder.glob("*.py")), *shared)]
    return zlib.crc32(b"".join(sources) + numba.__version__.encode())


class _Cache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # numba watches only the kernel's own file, and not those of the functions that it calls.
        folder = Path(self._py_func.__code__.co_filename).parent
        return *super()._index_key(signature, codegen), source_version(folder)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run its head start, and no more
            super().save_overload(signature, compiled)


class _Part(JITCodeLibrary):
    """An inner function's code, which is optimised and assembled only within its kernels.

    numba would do both again at each level of calls, which is a quarter of the time to compile.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Stand in for the machine code, into which numba would write a Python object's address."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _PartCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile lazily, and once for all constant arguments that other kernels pass."""
    compiled = numba.njit(function, **options)
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: resolve(tuple(map(unliteral, args)), kws)
    return compiled


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Compile with a progress display and a cache on disk."""
    compiled = _jit(function, **options)
    compiled.compile = progress("Compiling, on first use only")(compiled.compile)
    with suppress(RuntimeError):  # numba's way to say that no folder is writable
        compiled._cache = _Cache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. Sums may be reordered, which vector loops need."""
    return _cached(function, _OPTIONS)


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that makes its own arrays."""
    return _cached(function, _OPTIONS | {"_nrt": True})


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _jit(function, pipeline_class=_PartCompiler, no_cpython_wrapper=True, **_OPTIONS)
