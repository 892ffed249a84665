import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["MPLBACKEND"] = "Agg"
# The models are tiny: compiling costs more than running, and idle threads slow the other worker.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import keras
import matplotlib.pyplot as plt
import pytest
from matplotlib import get_cachedir

# Each test gets an empty cache folder, where a new process would list the fonts again.
os.environ.setdefault("MPLCONFIGDIR", get_cachedir())


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.delenv("CEN_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")
    plt.close("all")
