import numba
import pytest

from sobervoice.io.jit import compile_kernel


def double_value(value):
    return 2 * value


def run_kernel():
    """Run a new dispatcher, as a new process would, and return whether its machine code came from the cache."""
    kernel = compile_kernel()(double_value)
    assert kernel(21) == 42
    return bool(kernel.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_corrupt_kernel_is_compiled_again(tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # Numba reloads its settings when it compiles.
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [run_kernel(), run_kernel()] == [False, True]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(b"\xa5" * 100)
    assert [run_kernel(), run_kernel()] == [False, True]
