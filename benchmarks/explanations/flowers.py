"""ImageClassifier on photos of flowers, against the same frozen backbone with its usual head.

    python -m benchmarks explanations.flowers [dinov2] [resnet] [cost] [--tune] [--half]

It needs the `hub` extra. Run `cost` on an idle machine.
"""

import functools

import keras
import numpy as np
from keras import layers, ops

import cen
from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.speed._measures import alternate
from cen import _backend
from cen.inputs import _patches, _presets
from cen.inputs._geometry import overlaps

PRESETS = {
    "dinov2": "hf://facebook/dinov2-small",
    "resnet": "hf://timm/resnet18.a1_in1k",
    "vit": "hf://google/vit-base-patch16-224",
}
SEEDS, EPOCHS, JUDGED, SETS, PAIRS, GRID, SIDE = (0,), 3, 24, 48, 200, 4, 224
PLAIN_RATES = (0.003, 0.01, 0.03)
results = common.Results(__name__)


@functools.cache
def splits():
    """The training, validation and test (photos, labels)."""
    photos, table = readers.flowers(SIDE)
    parts = [np.split(one, [2200, 2870]) for one in (photos, table["label"].to_numpy())]
    train, validation, test = zip(*parts, strict=True)
    return train, validation, validation if common.options.tune else test


def ours(name):
    return cen.models.ImageClassifier.from_preset(PRESETS[name], 5)


def plain(name):
    """The whole photo's mean features, or ViT's class token, or both for DINOv2; then Dense."""
    import keras_hub

    backbone = keras_hub.models.Backbone.from_preset(PRESETS[name], image_shape=(SIDE, SIDE, 3))
    backbone.trainable = False
    photos, scaling = (
        keras.Input((SIDE, SIDE, 3)),
        _patches.scaling(backbone, _presets.scaling(PRESETS[name])),
    )
    pixels = layers.Rescaling(np.diag(scaling).tolist(), scaling[3].tolist())(photos)
    if name == "dinov2":
        tokens = backbone({"images": pixels})
        pooled = ops.concatenate([tokens[:, 0], ops.mean(tokens[:, 1:], axis=1)], axis=1)
    elif name == "vit":
        pooled = backbone(pixels)[:, 0]
    else:
        pooled = layers.GlobalAveragePooling2D()(backbone(pixels))
    return keras.Sequential([keras.Model(photos, pooled), layers.Dense(5, dtype="float32")])


def compiled(model, rate):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(rate, 0.01, global_clipnorm=1.0), loss)
    return model


def fit_plain(model, *parts):
    """The features are computed once, which changes no figure. Validation rows pick the rate."""
    (train, y), (held, held_y) = (
        (model.layers[0].predict(x, verbose=0).astype("float32"), y) for x, y in parts
    )
    heads = []
    for rate in PLAIN_RATES:
        falling = keras.optimizers.schedules.CosineDecay(rate, EPOCHS * len(y) // 16)
        heads.append(compiled(keras.Sequential([layers.Dense(5, dtype="float32")]), falling))
        heads[-1].fit(train, y, 16, EPOCHS, verbose=0)
    best = max(heads, key=lambda head: accuracy(head, held, held_y))
    model.layers[1].set_weights(best.get_weights())


def trained(name, kind, seed):
    keras.utils.set_random_seed(seed)
    model, key = ours(name) if kind == "ours" else plain(name), f"{name}-{kind}-{seed}"
    if kind == "plain":
        return results.trained(key, model, lambda: fit_plain(model, *splits()[:2]))
    return results.trained(key, model, lambda: model.fit(*splits()[0], epochs=EPOCHS, verbose=2))


def accuracy(model, x, y):
    return 100 * np.mean(model.predict(x, verbose=0).argmax(axis=1) == y)


def by_region(values):
    """From (height, width) to the sum in each region."""
    return (overlaps(GRID, len(values)) @ values @ overlaps(GRID, len(values)).T).ravel()


def evidence(model, photo, blank, direction):
    return by_region(cen.explain(model, photo[None]).evidence[0] @ direction)


def integrated_gradients(model, photo, blank, direction):
    points, weights = np.polynomial.legendre.leggauss(32)
    path = (blank + np.multiply.outer((points + 1) / 2, photo - blank)).astype("float32")

    def score(values):
        return ops.sum(model(values[0]) * ops.convert_to_tensor(direction, "float32"))

    slopes = [
        _backend.gradient(score, [ops.convert_to_tensor(one)])[0] for one in np.split(path, 4)
    ]
    mean = np.tensordot(weights / 2, np.concatenate([*map(_backend.to_host, slopes)]), 1)
    return by_region((mean * (photo - blank)).sum(axis=2))


def judge(model, methods):
    """For each method and photo, single r and sets r. A removed region takes the mean photo's."""
    blank, count = splits()[0][0].mean(axis=0, dtype="float32"), GRID**2
    regions = np.kron(np.arange(count).reshape(GRID, GRID), np.ones((SIDE // GRID,) * 2, int))
    lines = {method.__name__: [] for method in methods}
    for number, photo in enumerate(splits()[2][0][:JUDGED]):
        rng = np.random.default_rng(number)
        sets = rng.random((SETS, count)) < rng.random((SETS, 1))
        kept = np.vstack([~np.eye(count + 1, count, -1, dtype=bool), sets])
        logits = model.predict(np.where(kept[:, regions, None], photo, blank), verbose=0)
        direction = np.eye(5)[logits[0].argmax()] - 1 / 5
        single, together = np.split(logits[1:] @ direction, [count])
        for method in methods:
            values = method(model, photo, blank, direction)
            rest = [beyond_size(one, sets) for one in (sets @ values, together)]
            lines[method.__name__].append(
                [np.corrcoef(*p)[0, 1] for p in ((values, -single), rest)]
            )
    return lines


def beyond_size(values, sets):
    """Takes out what the number of kept regions alone predicts."""
    sizes = sets.sum(axis=1)
    return values - np.polyval(np.polyfit(sizes, values, 1), sizes)


def own_half(model):
    """Of a class's positive evidence, when its photo stands beside one of another class."""
    photos, labels = splits()[2]
    left = np.flatnonzero(labels[:-1] != labels[1:])[:PAIRS]
    found = cen.explain(model, np.concatenate([photos[left], photos[left + 1]], axis=2)).evidence
    positive = (found - found.mean(axis=3, keepdims=True)).clip(0).sum(axis=1)
    halves = np.einsum("hx,nxc->hnc", overlaps(2, positive.shape[1]), positive)
    shares = halves / halves.sum(axis=0).clip(1e-12)
    return np.mean([shares[side, range(len(left)), labels[left + side]] for side in (0, 1)])


def compare(name):
    scores, measures, halves = {"ours": [], "plain": []}, {}, []
    for seed in SEEDS:
        for kind, lines in scores.items():
            model, key = trained(name, kind, seed), f"{name}-{kind}-{seed}"
            lines.append({"accuracy": results.get(key, accuracy, model, *splits()[2])})
            methods = [evidence, integrated_gradients][kind == "plain" :]
            for method, found in results.get(f"{key}-removal", judge, model, methods).items():
                measures.setdefault(f"{method}, {kind}", []).extend(found)
            if kind == "ours":
                halves.append(results.get(f"{key}-half", own_half, model))
    common.print_table([name, "accuracy"], common.spread_rows(scores, 1))
    own, *others = (one[1] for one in common.print_means(("single r", "sets r"), measures).values())
    lead = np.subtract(*(np.mean([one["accuracy"] for one in each]) for each in scores.values()))
    common.print_target("accuracy within 1 point", lead >= -1)
    common.print_target("sets r at least 0.80", own >= 0.8)
    common.print_target("sets r ahead of gradients", own > max(others))
    common.print_target(f"own half at least 0.90: {np.mean(halves):.3f}", np.mean(halves) >= 0.9)


def dinov2():
    compare("dinov2")


def resnet():
    compare("resnet")


def cost():
    """Here the plain model runs its backbone in each epoch, as ours does."""
    photos, labels = (one[:48] for one in splits()[0])

    def measure(name):
        models = [compiled(make(name), 1e-3) for make in (ours, plain)]
        fits = [functools.partial(one.fit, photos, labels, 16, verbose=0) for one in models]
        explain = functools.partial(cen.explain, models[0], photos, verbose=False)
        predict = functools.partial(models[0].predict, photos, verbose=0)
        return {
            "explain / predict": alternate(explain, predict, rounds=3),
            "training / the plain model's": alternate(*fits, rounds=3),
        }

    for name in ("dinov2", "resnet"):
        explaining, training = common.print_ratios(results.get(f"{name}-cost", measure, name))
        common.print_target(f"{name}: explaining costs at most 1.2 times", explaining <= 1.2)
        common.print_target(f"{name}: training costs at most twice", training <= 2)


def main():
    for part in common.chosen([dinov2, resnet, cost]):
        part()
