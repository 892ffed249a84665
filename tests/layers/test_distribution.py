"""Training on two devices gives one device's weights."""

import json
import re

import pytest
from helpers import BACKEND, ROOT, run_python

PROGRAM = """
import contextlib, json, os, sys
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
sys.path.insert(0, sys.argv[1])
is_jax = os.environ["KERAS_BACKEND"] == "jax"
if not is_jax:
    import tensorflow as tf
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
import keras, numpy as np, cen
from forms import FORMS
from helpers import scramble

from cen.layers._attributes_first import shrinkage

# Each replica would draw its own dropout.
shrinkage.drop = lambda codes, own, *_: (codes, own)

def train(form, scope, is_paper=not is_jax):
    with scope:
        # Penalties that are nonlinear in the batch are per replica on TensorFlow.
        encoder = cen.layers.DictionaryEncoder(3, balance=0.1 * is_jax)
        entropy = cen.regularizers.ConditionalEntropy(num_samples=3) if is_jax else None
        options = {"explanation_regularizer": "l2", "entropy_regularizer": entropy}
        layer = form.layer(encoder, attributes_first=not is_paper, **options)
        inputs = [keras.Input(one.shape[1:]) for one in form.inputs]
        model = scramble(keras.Model(inputs, layer(inputs[1], context=inputs[0])))
        model.compile(keras.optimizers.SGD(0.1), form.loss())
        start = np.concatenate([w.ravel() for w in model.get_weights()])
        model.fit(form.inputs, form.targets, 6, 3, shuffle=False, verbose=0)
        scores = cen.explain(model, [one[:3] for one in form.inputs]).scores if not is_jax else []
    return np.append(np.concatenate([w.ravel() for w in model.get_weights()]) - start, scores)

gaps = []
for name in ("multiclass", "survival", "chain"):
    if is_jax:
        scope = keras.distribution.DataParallel(devices=keras.distribution.list_devices()).scope()
        assert len(keras.distribution.list_devices()) == 2
    else:
        scope = strategy.scope()
    one, two = train(FORMS[name], contextlib.nullcontext()), train(FORMS[name], scope)
    gaps.append(float(np.abs(one - two).max() / np.abs(one).max()))
if not is_jax:  # the default form's sizes are per replica too, so it only comes near
    scopes = contextlib.nullcontext(), strategy.scope()
    one, two = (train(FORMS["multiclass"], scope, False) for scope in scopes)
    assert np.corrcoef(one, two)[0, 1] > 0.95
print(json.dumps(gaps))
"""


@pytest.mark.tensor
@pytest.mark.skipif(BACKEND == "torch", reason="Keras has no engine for PyTorch.")
def test_two_devices_match_one():
    gaps = json.loads(run_python(PROGRAM, ROOT / "tests").splitlines()[-1])
    assert len(gaps) == 3
    assert max(gaps) < 1e-4


@pytest.mark.tensor
@pytest.mark.skipif(BACKEND != "jax", reason="JAX only.")
def test_the_two_process_example_agrees_with_itself():
    code = "import subprocess, sys; subprocess.run([sys.executable, sys.argv[1]], check=True)"
    # The two processes share their output, so their lines may run into each other.
    printed = run_python(code, ROOT / "examples" / "two_hosts.py")
    first, second = re.findall(r"loss [\d.]+, weights \d+\.\d{4}", printed)
    assert first == second
    assert float(first.split()[1].rstrip(",")) < 2  # the targets' variance is about 6
