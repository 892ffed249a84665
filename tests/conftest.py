import collections
import gc
import itertools
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["MPLBACKEND"] = "Agg"
# The models are tiny: compiling costs more than running, and idle threads slow the other worker.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import keras
import matplotlib.pyplot as plt
import pytest
from browser import chromium, show  # noqa: F401
from databases import postgres, run  # noqa: F401
from matplotlib import get_cachedir

# Each test gets an empty cache folder, where a new process would list the fonts again.
os.environ.setdefault("MPLCONFIGDIR", get_cachedir())
# Tracing makes millions of objects, and the collector would walk all the libraries' each time.
gc.freeze()
gc.set_threshold(50_000, 20, 1_000_000)


def pytest_sessionfinish():
    """Pytest and Python would each walk all the old graphs before they exit."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.delenv("CEN_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")
    plt.close("all")


def pytest_collection_modifyitems(items):
    """With EVERY_THIRD=1, tensor tests that ran in full elsewhere run every third of their cases.

    The contract chooses its own cases, so that every layer runs on every back end.
    """
    if os.environ.get("EVERY_THIRD"):
        seen = collections.defaultdict(itertools.count)
        items[:] = [
            one
            for one in items
            if one.path.stem == "test_contract"
            or not one.get_closest_marker("tensor")
            or next(seen[one.path, one.originalname]) % 3 == 0
        ]
