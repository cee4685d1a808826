"""Forks, threads, signals, other CPUs and kernel caches in a bad state."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import oracle
import pytest

import nearkin
from nearkin._search import Searcher, threads

HEAD = """
import numpy as np, oracle
from nearkin._search import Searcher
rng = np.random.default_rng(0)
def check(shape, n_queries, metric="euclidean"):
    rows = rng.normal(size=shape)
    found = Searcher(rows, metric).nearest(rows[:n_queries] + 0.5, 5)
    expected = oracle.nearest(oracle.distances(rows, rows[:9] + 0.5, metric), 5)
    oracle.assert_same([part[:9] for part in found], expected)
"""
SMALL = """
check((30, 3), 9)
from nearkin._kernels.collectors.order import refine_all
print("loaded" if refine_all.stats.cache_hits else "compiled")
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def start(code, source=None, head=HEAD, **env):
    paths = [source, Path(oracle.__file__).parent, Path(nearkin.__file__).parents[1]]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))} | env
    command = [sys.executable, "-c", head + textwrap.dedent(code)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def run(code, source=None, **env):
    process = start(code, source, **env)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return output.strip()


@pytest.fixture
def copy(tmp_path):
    """Return a folder that holds a copy of the package, with no cache."""
    package = Path(nearkin.__file__).parent
    shutil.copytree(package, tmp_path / "nearkin", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_the_cache_is_used_until_damaged_or_outdated(copy):
    cache = {"NUMBA_CACHE_DIR": str(copy / "cache")}
    assert run(SMALL, copy, **cache) == "compiled"
    (entry,) = (copy / "cache").rglob("*.kernel")
    content = bytearray(entry.read_bytes())
    content[len(content) // 3] ^= 1
    entry.write_bytes(content)
    assert run(SMALL, copy, **cache) == "compiled"
    assert run(SMALL, copy, **cache) == "loaded"
    with (copy / "nearkin/_kernels/ir/values.py").open("a") as callee:
        callee.write("# edited\n")
    assert run(SMALL, copy, **cache) == "compiled"
    assert not entry.exists()


def test_no_writable_cache_anywhere(copy):
    """A file stands where each folder should be, which stops even the superuser."""
    blocked = copy / "nearkin/_kernels/collectors/__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), str(blocked / "folder"))
    assert run(SMALL, copy, **homes) == "compiled"
    assert not list(copy.rglob("*.kernel"))


@posix
def test_a_full_disk_a_fork_while_compiling_and_numba_disable_jit(tmp_path):
    """Each needs an empty cache, so they share one process."""
    code = """
        import os, resource, signal, threading, time
        from numba import config
        from numba.core.compiler_lock import global_compiler_lock
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        (busy := threading.Thread(target=check, args=((30, 3), 9))).start()
        while "thread.RLock object owner=0" in repr(global_compiler_lock._lock):
            time.sleep(0.001)
        if (child := os.fork()) == 0:
            signal.alarm(120)
            check((30, 3), 9)
            os._exit(0)
        busy.join()
        print(os.waitpid(child, 0)[1], config.DISABLE_JIT)
    """
    settings = {"NUMBA_DISABLE_JIT": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path), **settings) == "0 1"
    assert not list(tmp_path.rglob("*.kernel"))


def test_a_cpu_with_no_named_features():
    code = """
        check((3000, 3), 3000)
        check((3000, 21), 300)
        rows = rng.random((600, 2100)) < np.linspace(0.5, 1, 600)[:, None]  # bytes would overflow
        expected = oracle.nearest(oracle.distances(rows, rows[::30], "hamming"), 5)
        found = Searcher(rows, "hamming").nearest(rows, 5)
        oracle.assert_same([part[::30] for part in found], expected)
        from nearkin._kernels.ir.cpu import LANES
        print(LANES)
    """
    assert run(code, NUMBA_CPU_NAME="generic") == "4"


@pytest.mark.parametrize("is_lifted", [True, False])
def test_byte_products_through_a_stand_in(is_lifted, tmp_path):
    """Plain arithmetic plays the instruction of x86 with VNNI (lifted) or of Arm."""
    code = f"""
        from nearkin._kernels.quantizers import integers
        from nearkin._kernels.ir.values import I8, I32
        import test_bounds

        def add_byte_products(total, x, q):
            products = x.view(I8).to(I32, signed={not is_lifted}) * q.view(I8).to(I32)
            return sum((products.pick(range(i, products.lanes, 4)) for i in range(4)), total)

        integers.add_byte_products, integers.Int8Dot.BIAS = add_byte_products, 128 * {is_lifted}
        for columns in (25, 203):
            given = integers.Int8Dot, "euclidean", columns, rng
            test_bounds.test_rounding_that_pushes_two_points_apart(*given)
            test_bounds.test_integer_sums_do_not_overflow(*given)
    """
    assert run(code, Path(__file__).parent, NUMBA_CACHE_DIR=str(tmp_path)) == ""


@posix
def test_fork_while_another_thread_builds_the_index():
    code = """
        import os, signal, threading
        rows = rng.normal(size=(200_000, 3))
        expected = Searcher(rows).nearest(rows[:20_000], 3)
        model = Searcher(rows)
        busy = threading.Thread(target=model.nearest, args=(rows, 3))
        busy.start()
        while not model._cache.of(model._store.whole)._lock.locks:
            pass
        if (child := os.fork()) == 0:
            signal.alarm(60)
            oracle.assert_same(model.nearest(rows[:20_000], 3), expected)
            os._exit(0)
        busy.join()
        print(os.waitpid(child, 0)[1])
    """
    assert run(code) == "0"


@posix
def test_ctrl_c_stops_the_kernels_and_leaves_the_model_usable():
    """Left alone this search takes many minutes: two far groups make every filter useless."""
    code = """
        import _thread, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = rng.normal(size=(100_000, 40))
        rows[::2] += 1e12
        model = Searcher(rows, algorithm="brute")
        before = [model.nearest(rows[:20], 3) for _ in range(2)][0]
        print("searching", flush=True)
        try:
            model.nearest(np.tile(rows, (3, 1)), 3)
        except KeyboardInterrupt:
            while _thread._count():
                time.sleep(0.01)
            oracle.assert_same(model.nearest(rows[:20], 3), before)
            print("stopped")
    """
    process = start(code)
    try:
        assert process.stdout.readline() == "searching\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[0] == "stopped\n"
    finally:
        process.kill()


def test_many_threads_share_one_new_model():
    rows = np.random.default_rng(0).normal(size=(5000, 12))
    expected, model = Searcher(rows).nearest(rows[:900], 4), Searcher(rows)
    sizes = [900, 1, 50, 900, 2, 300] * 4
    with ThreadPoolExecutor(8) as pool:
        for size, found in zip(
            sizes, pool.map(lambda n: model.nearest(rows[:n], 4), sizes), strict=True
        ):
            oracle.assert_same(found, [part[:size] for part in expected])


def test_thread_count_honours_limits(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda _: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (None, -1, -2, 3, -99)] == [8, 8, 7, 3, 1]
    with joblib.parallel_config(n_jobs=2):
        assert threads.thread_count(None) == 2
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert [threads.thread_count(n) for n in (None, 5)] == [3, 5]


def test_a_worker_s_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.map_threads(lambda n: 1 / n, [3, 2, 0, 1], 3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 build of LLVM")
@pytest.mark.parametrize(
    ("cpu", "features", "register", "byte_product"),
    [
        ("skylake-avx512", "+avx2,+avx512f,+avx512bw", "zmm", "vpmaddubsw"),
        ("znver4", "+avx2,+avx512f,+avx512bw,+avx512vnni", "zmm", "vpdpbusd"),
        ("alderlake", "+avx2,+avxvnni", "ymm", "vpdpbusd"),
    ],
)
def test_the_integer_tiles_compile_for_other_cpus(cpu, features, register, byte_product):
    """They cannot run on every machine that tests, so read the instructions instead."""
    code = f"""
        import numba
        from nearkin._kernels import norms
        from nearkin._kernels.quantizers import base, integers
        from nearkin._kernels.compile import kernel
        from nearkin._kernels.quantizers.tiles import screen_tile

        def screen(code, rows, tile, gates, scores):
            return screen_tile(code, rows, 0, tile, gates, scores)

        for kind in (integers.Int16, integers.Int8, integers.ManhattanBytes):
            code, lanes = kind(norms.L2(2.0, 1.0)), np.zeros(1, kind.SCORE)
            words = np.zeros((1, 1, 1), kind.WORD)
            given = code, base.Panels(words, lanes), code.as_queries(words[0]), lanes, lanes
            compiled = kernel(screen)
            compiled.compile(tuple(map(numba.typeof, given)))
            (assembly,) = compiled.inspect_asm().values()
            print(*{{line for line in assembly.splitlines() if "{register}" in line}})
    """
    words, bytes_, differences = run(
        code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features
    ).splitlines()
    assert "vpmaddwd" in words or "vpdpwssd" in words
    assert byte_product in bytes_
    assert "vpsadbw" in differences


def test_a_numba_that_lacks_a_hook_gives_the_same_answers_with_a_warning():
    code = """
        import warnings
        import numba.core.caching, numpy as np, oracle
        del numba.core.caching.CompileResultCacheImpl
        with warnings.catch_warnings(record=True, action="always") as said:
            from nearkin._search import Searcher
        print(*(each.message for each in said))
        rows = np.random.default_rng(0).integers(0, 9, (3000, 4)) + 0.0
        expected = oracle.nearest(oracle.distances(rows, rows[:50]), 5)
        for algorithm in ("brute", "kd_tree"):
            model = Searcher(rows, algorithm=algorithm)
            oracle.assert_same(model.nearest(rows[:50], 5), expected)
        for _ in range(3):
            oracle.assert_same(model.nearest(rows[:1], 5), [part[:1] for part in expected])
    """
    assert "CompileResultCacheImpl" in run(code, head="")


def test_only_one_package_uses_what_numba_does_not_document():
    source = Path(nearkin.__file__).parent
    users = {
        path.parent.name
        for path in source.rglob("*.py")
        if re.search(r"numba\.core(?! import cgutils$)", path.read_text(), re.MULTILINE)
    }
    assert users == {"internals"}
