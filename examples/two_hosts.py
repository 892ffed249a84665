"""Trains one CEN in two JAX processes that talk over the loopback interface.

    python examples/two_hosts.py

For real hosts, start the script on each with the same coordinator address:

    python examples/two_hosts.py <first host's address>:<port> <number of hosts> <own number>
"""

import os
import socket
import subprocess
import sys

os.environ["KERAS_BACKEND"] = "jax"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def train(address, count, number):
    import jax

    if address.startswith("127.0.0.1:"):
        jax.config.update("jax_platforms", "cpu")
    # This must precede Keras's first use of JAX.
    jax.distributed.initialize(address, count, number, coordinator_bind_address=address)

    import keras
    import numpy as np
    import tensorflow as tf

    import cen

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    keras.utils.set_random_seed(0)  # every process must start from the same weights
    context, attributes = keras.Input((5,)), keras.Input((10,))
    h = keras.layers.Dense(32, "relu")(context)
    model = keras.Model([context, attributes], cen.layers.ContextualDense(1)(attributes, context=h))
    model.compile(keras.optimizers.Adam(0.02), "mse")

    # Keras gives each process its part of every batch, so batches must divide evenly.
    data = cen.datasets.make_varying_coefficients(2048)
    batches = tf.data.Dataset.from_tensor_slices((tuple(data.inputs), data.targets))
    batches = batches.batch(128, drop_remainder=True)
    model.fit(batches, epochs=10, shuffle=False, verbose=0)
    loss = model.evaluate(batches, verbose=0)
    size = sum(np.abs(weights).sum() for weights in model.get_weights())
    print(f"process {number}: loss {loss:.4f}, weights {size:.4f}")


def launch(count=2):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, __file__, address, str(count)]
    workers = [subprocess.Popen([*command, str(number)]) for number in range(count)]
    try:
        return any([worker.wait(timeout=600) for worker in workers])  # noqa: C419
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(launch())
    train(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
