"""The default optimiser's learning rate over one call of `fit`."""

import math

import keras

_WARM_UP = 0.1


class RiseAndFall(keras.callbacks.Callback):
    """Raises the rate over a tenth of the first steps, and then lowers it along a cosine.

    Between epochs the optimiser holds its peak, where other callbacks can read and set it. Once the
    user or a callback has set another rate, that one is left alone.
    """

    def __init__(self, peak: float, steps: int) -> None:
        """Takes the peak rate, and the `steps` of one epoch."""
        super().__init__()
        self._peak, self._steps, self._is_on = peak, steps, False

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._total = self._steps * self.params["epochs"]
        is_new = not int(self.model.optimizer.iterations)
        self._rising = round(_WARM_UP * self._total) if is_new else 0

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._first = epoch * self._steps

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        if not batch:
            self._is_on = has_rate(self.model.optimizer, self._peak)
        step = self._first + batch
        if step < self._rising:
            self._set(0.1 + 0.9 * step / self._rising)
        else:
            done = (step - self._rising) / (self._total - self._rising + 1)
            self._set((1 + math.cos(math.pi * done)) / 2)

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.restore()

    def restore(self) -> None:
        self._set(1.0)
        self._is_on = False

    def _set(self, share: float) -> None:
        if self._is_on:
            self.model.optimizer.learning_rate = share * self._peak


def has_rate(optimizer: keras.optimizers.Optimizer, rate: float) -> bool:
    return math.isclose(float(optimizer.learning_rate), rate, rel_tol=1e-5)
