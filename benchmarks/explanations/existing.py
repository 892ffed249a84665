"""`from_model` on published classifiers, against post-hoc methods on the same classifier.

    KERAS_BACKEND=torch python -m benchmarks explanations.existing [sst] [banking] [resnet] [vit]
        [cost]

It needs `transformers` and the `lime` extra. Run `cost` last, on an idle machine.
"""

import functools
import pickle
import time

import keras
import numpy as np

import cen
from benchmarks import _common as common
from benchmarks.explanations import _modules as modules
from benchmarks.explanations import _transformers as nets
from benchmarks.explanations import flowers, pretrained
from benchmarks.speed._measures import alternate
from cen.analysis._posthoc import peers

NAMES = {"sst": nets.TEACHER, "resnet": "microsoft/resnet-50", "vit": "google/vit-base-patch16-224"}
ROWS = {"sst": 5000, "banking": 5000, "resnet": 500, "vit": 250}
SAMPLES, PHOTOS, SETS = 1000, 12, 48
results = common.Results(__name__)


@functools.cache
def classifier(task):
    """The user's module, and its tokeniser or processor."""
    if task == "banking":
        folder = results.path("banking-classifier")
        if not folder.exists():
            modules.fine_tune(nets.MINILM, pretrained.tables(task)[0], folder)
        return modules.load(folder, is_text=True)
    return modules.load(NAMES[task], is_text=task == "sst")


def is_text(task):
    return task in ("sst", "banking")


def unlabelled(task):
    if is_text(task):
        return pretrained.tables(task)[0]["text"].sample(ROWS[task], random_state=0).tolist()
    return flowers.splits()[0][0][: ROWS[task]]


def with_examples(task):
    """The model after the first of `fit`'s two stages, whose result is saved; and its seconds."""
    kind = cen.models.TextClassifier if is_text(task) else cen.models.ImageClassifier
    model, path = kind.from_model(classifier(task)[0]), results.path(f"{task}-examples.pkl")
    stored = [model.network.biases, *[model.network.reader.blank for _ in range(not is_text(task))]]
    if not path.exists():
        start, rows = time.process_time(), model._input.read(unlabelled(task))
        examples = model._examples(rows, np.random.default_rng(0), True)
        found = examples, [one.numpy() for one in stored], time.process_time() - start
        path.write_bytes(pickle.dumps(found))
    examples, values, seconds = pickle.loads(path.read_bytes())
    for weight, value in zip(stored, values, strict=True):
        weight.assign(value)
    return model, examples, seconds


@functools.cache
def fitted(task):
    """The model, and the processor seconds of its fit."""
    (model, examples, seconds), start = with_examples(task), time.process_time()
    keras.utils.set_random_seed(0)
    rng, path = np.random.default_rng(0), results.path(f"{task}-head.pkl")
    stored = [*model.network.head.weights, model.network.figures]
    if not path.exists():
        model._train(*examples, None, rng, verbose=2)
        found = [one.numpy() for one in stored], seconds + time.process_time() - start
        path.write_bytes(pickle.dumps(found))
    values, seconds = pickle.loads(path.read_bytes())
    for weight, value in zip(stored, values, strict=True):
        weight.assign(value)
    return model, seconds


def tested(task, count):
    if is_text(task):
        return pretrained.tables(task)[1]["text"][:count].tolist()
    return flowers.splits()[2][0][:count]


def check_logits(task):
    def measure():
        rows, model = tested(task, 64 if is_text(task) else 4), fitted(task)[0]
        theirs, found = modules.predict(*classifier(task), rows), cen.explain(model, rows)
        total = found.evidence.reshape(len(rows), -1, model.num_classes).sum(1) + found.bias
        return [np.abs(one - theirs).max() for one in (model.predict(rows, verbose=0), total)]

    worst = max(results.get(f"{task}-logits", measure))
    common.print_target(f"logits and evidence are off by at most {worst:.1e}", worst < 1e-4)
    print(f"`sets_r` is {fitted(task)[0].sets_r:.3f}")


class Remembering:
    """The classifier itself, which runs once on each text."""

    def __init__(self, task):
        self.parts, self.known = classifier(task), {}
        self.num_classes = self.parts[0].config.num_labels

    def predict(self, texts, verbose=0):
        if new := [one for one in texts if one not in self.known]:
            self.known |= zip(new, modules.predict(*self.parts, new), strict=True)
        return np.array([self.known[one] for one in texts])

    predict_on_batch = predict


def judge_texts(task, others):
    """Each method's mean measures, and after how many explanations the fit has paid off."""
    own, table = Remembering(task), pretrained.judged(task)

    def measure(method):
        seconds = []

        def timed(sentence):
            fresh, start = nets.Sentence(Remembering(task), sentence.words), time.process_time()
            values = method(fresh)
            seconds.append(time.process_time() - start)
            return values

        return nets.judge(own, timed, table), np.mean(seconds)

    methods = others | {
        "LIME": lambda sentence: peers.lime(sentence, SAMPLES, 0),
        "evidence": lambda sentence: sentence.evidence(fitted(task)[0]),
    }
    found = {name: results.get(f"{task}-{name}", measure, one) for name, one in methods.items()}
    means = common.print_means(nets.MEASURES, {name: one[0] for name, one in found.items()})
    return means, found["LIME"][1]


def report_texts(task, others, share):
    means, lime = judge_texts(task, others)
    check_logits(task)
    ratio, seconds = means["evidence"][1] / means["LIME"][1], fitted(task)[1]
    common.print_target(f"sets r is {ratio:.1%} of LIME's, at least {share:.0%}", ratio >= share)
    print(f"The fit took {seconds:.0f} s, as long as LIME on {seconds / lime:.0f} texts")
    return means


def occlusion(sentence):
    whole, *scores = sentence.scores(~np.eye(len(sentence) + 1, len(sentence), -1, dtype=bool))
    return whole - np.array(scores)


def text_gradients(sentence):
    found = modules.word_gradients(*sentence.model.parts, sentence.text, sentence.direction)
    return sentence.add_up(*found)


def sst():
    others = {"occlusion": occlusion, "integrated gradients": text_gradients}
    means = report_texts("sst", others, 0.97)
    own = means.pop("evidence")
    common.print_target("sets r ahead of both others", all(own[1] > means[k][1] for k in others))
    common.print_target("r with people ahead of all", all(own[2] > m[2] for m in means.values()))


def banking():
    report_texts("banking", {}, 0.9)


def removals(task, number):
    """One photo's scores without regions, and the peers' values. A region becomes the mean's."""
    model, (module, _) = with_examples_once(task), classifier(task)
    (photo,), count = model.encode(tested(task, PHOTOS)[[number]]), flowers.GRID**2
    blank, scaling = model.network.reader.blank.numpy(), model._input.framing.scaling
    photo, blank = (one @ scaling[:3] + scaling[3] for one in (photo, blank))
    regions = np.kron(np.arange(count).reshape(flowers.GRID, -1), np.ones((56, 56), int))
    rng = np.random.default_rng(number)
    sets = rng.random((SETS, count)) < rng.random((SETS, 1))
    kept = np.vstack([[True] * count, sets])
    logits = modules.of_pixels(module, np.where(kept[:, regions, None], photo, blank))
    direction = np.eye(logits.shape[1])[top := int(logits[0].argmax())] - 1 / logits.shape[1]
    maps = {
        "Grad-CAM": modules.grad_cam(module, photo, direction),
        "integrated gradients": modules.pixel_gradients(module, photo, blank, direction),
    }
    values = {name: flowers.by_region(one).tolist() for name, one in maps.items()}
    return top, sets.tolist(), (logits[1:] @ direction).tolist(), values


@functools.cache
def with_examples_once(task):
    return with_examples(task)[0]


def judge_photos(task):
    found = [results.get(f"{task}-{i}", removals, task, i) for i in range(PHOTOS)]
    explanation, lines = cen.explain(fitted(task)[0], tested(task, PHOTOS)), {}
    for number, (top, sets, scores, values) in enumerate(found):
        own, sets, scores = explanation[number].evidence, np.array(sets), np.array(scores)
        values |= {"evidence": flowers.by_region(own[..., top] - own.mean(axis=2))}
        for name, one in values.items():
            pair = sets @ np.array(one), scores
            rest = [flowers.beyond_size(side, sets) for side in pair]
            lines.setdefault(name, []).append([np.corrcoef(*p)[0, 1] for p in (pair, rest)])
    means = common.print_means(("sets r", "beyond the number of regions"), lines)
    own = means.pop("evidence")
    check_logits(task)
    common.print_target("both ahead of both peers", all((own > m).all() for m in means.values()))
    print(f"The fit took {fitted(task)[1]:.0f} s")
    sizes = [len(pickle.dumps(explanation[:count])) for count in (1, PHOTOS)]
    kept, dense = np.diff(sizes)[0] / (PHOTOS - 1) / 1e3, explanation[0].evidence.nbytes / 1e3
    common.print_target(f"a photo keeps {kept:.0f} kB, and not {dense:.0f}", kept < dense / 8)


def resnet():
    judge_photos("resnet")


def vit():
    judge_photos("vit")


def cost():
    """The weights change no time, so the head stays untrained."""

    def measure(task):
        kind = cen.models.TextClassifier if is_text(task) else cen.models.ImageClassifier
        rows, model = (
            tested(task, 256 if is_text(task) else 8),
            kind.from_model(classifier(task)[0]),
        )
        model.network.figures.assign([1, 0, 0])
        explain = functools.partial(cen.explain, model, rows, verbose=False)
        return alternate(explain, lambda: modules.predict(*classifier(task), rows), rounds=3)

    times = {task: results.get(f"{task}-cost", measure, task) for task in ROWS}
    worst = max(common.print_ratios(times))
    common.print_target("explaining costs at most 1.15 times the module's own pass", worst <= 1.15)


def main():
    for part in common.chosen([sst, banking, resnet, vit, cost]):
        part()
