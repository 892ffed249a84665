"""TextClassifier on pretrained transformers, against the same backbone with its usual head.

    python -m benchmarks explanations.pretrained [sst] [banking] [imdb] [twin] [cost]
        [flips] [--tune] [--half]

It needs the `hub`, `lime` and `shap` extras. Both models see the same texts for the same epochs.
The post-hoc methods explain the plain one. Run `cost` on an idle machine.
"""

import functools
import time
import warnings

import keras
import numpy as np
from scipy import special

import cen
from benchmarks import _common as common
from benchmarks import _readers as readers
from benchmarks.explanations import _transformers as nets
from benchmarks.explanations._transformers import MEASURES, MINILM, Sentence, judge
from benchmarks.speed._measures import alternate
from cen._explain.opening import open_subject
from cen.analysis._posthoc import peers
from cen.analysis._posthoc.removal import Removal, RowRemoval
from cen.inputs import _texts

SEEDS = {"sst": (0,), "banking": (0,), "imdb": (0,), "twin": (0,)}
EPOCHS = {"sst": 2, "banking": 3, "imdb": 1, "twin": 1}
PLAIN_RATES = {"sst": 2e-4, "banking": 3e-4, "imdb": 1e-4}
JUDGED, SAMPLES = 40, 1000
NEGATION = r"(?i)(?:^| )(?:not|n't|no|never|nothing|neither|nor|without|hardly)(?: |$)"
PEERS = {
    "integrated gradients": Sentence.integrated_gradients,
    "LIME": lambda sentence: peers.lime(sentence, SAMPLES, 0),
    "SHAP": lambda sentence: peers.shap(sentence, SAMPLES, 0),
}
results = common.Results(__name__)


@functools.cache
def tables(task):
    """The training and the test table. In tuning, validation rows take the test rows' place."""
    if task in ("sst", "twin"):
        return readers.sst("train"), readers.sst("dev" if common.options.tune else "test")
    if task == "imdb":
        train, test = readers.imdb()
        return train[:5000], train[5000:7000] if common.options.tune else test[:5000]
    table = readers.banking77()
    table["words"] = [[one.name for one in row] for row in _texts.words(list(table["text"]))]
    train, test = (table[table["split"] == name] for name in ("train", "test"))
    return (train[:8500], train[8500:]) if common.options.tune else (train, test)


def untrained(task, name):
    classes = 77 if task == "banking" else 2
    if name == "plain":
        return nets.plain(MINILM, classes, PLAIN_RATES[task])
    preset = f"hf://{nets.TEACHER}" if task == "twin" else MINILM
    unit = "sentence" if task == "imdb" else "word"
    return cen.models.TextClassifier.from_preset(preset, classes, unit=unit)


def trained(task, name, seed):
    keras.utils.set_random_seed(seed)
    model, train = untrained(task, name), tables(task)[0]

    def fit():
        y, size = train["label"], 8 if task == "imdb" else None
        if task == "twin":
            y = special.softmax(nets.teacher().predict(train["text"], verbose=0), axis=1)
        model.fit(train["text"], y, size, EPOCHS[task], verbose=2)

    return results.trained(f"{task}-{name}-{seed}", model, fit)


def judged(task):
    """A correlation needs a few words, and ratings that differ."""
    test = tables(task)[1]
    test = test[test["words"].map(len) >= 6]
    if "ratings" in test:
        test = test[test["ratings"].map(set).map(len) > 1]
    return test.sample(JUDGED, random_state=0)


def accuracies(model, table):
    is_right = model.predict(table["text"], verbose=0).argmax(axis=1) == table["label"].to_numpy()
    is_negated = table["text"].str.contains(NEGATION).to_numpy()
    return {"accuracy": 100 * is_right.mean(), "with a negation": 100 * is_right[is_negated].mean()}


def compare(task, methods):
    """Prints and returns our lead in each accuracy, and each method's mean measures.

    `methods` has, for "ours" and for "plain", functions from the model to each text's measures.
    """
    scores, measures = {"ours": [], "plain": []}, {}
    for seed in SEEDS[task]:
        for name, lines in scores.items():
            model, key = trained(task, name, seed), f"{task}-{name}-{seed}"
            lines.append(results.get(key, accuracies, model, tables(task)[1]))
            # The peers take longer than training does, so they explain the first seed's model.
            for label, measure in (
                {} if name == "plain" and seed else methods.get(name, {})
            ).items():
                measures.setdefault(label, []).extend(results.get(f"{key}-{label}", measure, model))
    common.print_table([task, *scores["ours"][0]], common.spread_rows(scores, 1))
    ours, plain = (np.mean([list(one.values()) for one in each], 0) for each in scores.values())
    return ours - plain, common.print_means(MEASURES, measures)


def by_words(task, methods):
    return {
        label: functools.partial(judge, method=method, table=judged(task))
        for label, method in methods.items()
    }


def sst():
    own = by_words("sst", {"evidence": Sentence.evidence})
    leads, means = compare("sst", {"ours": own, "plain": by_words("sst", PEERS)})
    own, best = means.pop("evidence"), np.max(list(means.values()), axis=0)
    common.print_target("accuracy within 0.5 points", leads[0] >= -0.5)
    common.print_target("with a negation, within 2", leads[1] >= -2)
    common.print_target("single r and sets r at least 0.90", min(own[:2]) >= 0.9)
    common.print_target("sets r and r with people ahead of all peers", all(own[1:] > best[1:]))


def banking():
    leads, means = compare(
        "banking", {"ours": by_words("banking", {"evidence": Sentence.evidence})}
    )
    common.print_target("accuracy within 1 point", leads[0] >= -1)
    common.print_target("both r at least 0.85", min(means["evidence"]) >= 0.85)


def imdb():
    def by_sentence(model):
        reviews = tables("imdb")[1]["text"]
        result = cen.analysis.faithfulness(model, reviews, rows=JUDGED, against=(), verbose=False)
        return result.to_frame()[["correlation"]].dropna().to_numpy().tolist()

    leads, means = compare("imdb", {"ours": {"evidence": by_sentence}})
    common.print_target("ahead of the backbone cut at 256 tokens", leads[0] > 0)
    common.print_target("r at least 0.99", means["evidence"][0] >= 0.99)


def twin():
    """Both methods are judged on what deleting words does to the teacher."""
    (seed,), test, teacher = SEEDS["twin"], tables("twin")[1], nets.teacher()
    model = trained("twin", "ours", seed)

    def agreement():
        ours, theirs = (one.predict(test["text"], verbose=0).argmax(1) for one in (model, teacher))
        pairs = {"agreement": (ours, theirs), "twin": (ours, test["label"])}
        pairs["teacher"] = theirs, test["label"]
        return {name: 100 * np.mean(np.equal(*pair)) for name, pair in pairs.items()}

    shares = results.get(f"twin-ours-{seed}", agreement)
    common.print_table(["twin", *shares], common.spread_rows({"%": [shares]}, 1))
    methods = {
        "the twin's evidence": lambda sentence: sentence.evidence(model),
        "integrated gradients": Sentence.integrated_gradients,
    }
    measures = {
        k: results.get(f"twin-{k}", f, teacher) for k, f in by_words("twin", methods).items()
    }
    own, gradients = common.print_means(MEASURES, measures).values()
    common.print_target("agrees on 93%", shares["agreement"] >= 93)
    common.print_target("sets r at least that of integrated gradients", own[1] >= gradients[1])


def cost():
    """LIME draws its default 5,000 samples, for a text of median length."""
    ours, plain = (untrained("sst", name) for name in ("ours", "plain"))
    train, test = tables("sst")
    batch, few = test["text"][:256].tolist(), train[:320]
    sentence = Sentence(ours, sorted(test["words"], key=len)[len(test) // 2])
    steps = []
    for model in (ours, plain):
        model.compile(keras.optimizers.AdamW(1e-5, global_clipnorm=1.0))  # `fit` then traces once
        steps.append(functools.partial(model.fit, few["text"], few["label"], verbose=0))

    def measure():
        sides = (
            lambda: cen.explain(ours, batch, verbose=False),
            lambda: ours.predict(batch, verbose=0),
        )
        lime = alternate(lambda: peers.lime(sentence, 5000, 0), rounds=1)
        return {
            "explain / predict": alternate(*sides, rounds=5),
            "LIME / explain": lime + alternate(sentence.evidence, rounds=30),
            "training / the plain model's": alternate(*steps, rounds=3),
        }

    explaining, lime, training = common.print_ratios(results.get("cost", measure))
    common.print_target("explaining costs at most 1.2 times", explaining <= 1.2)
    common.print_target("one text is 100 times faster than LIME", lime >= 100)
    common.print_target("training costs at most twice", training <= 2)


def flips():
    """The fewest words whose removal changes the class, against deleting them in LIME's order."""
    model = trained("sst", "ours", 0)

    def measure(text):
        row = RowRemoval(
            Removal(open_subject(model, [text], None, (None, None), False), None, None), 0
        )
        is_positive, start = model.predict_on_batch([text]).argmax(), time.process_time()
        ranks = np.argsort(np.argsort(-peers.lime(row, 5000, 0)))
        flipped = np.flatnonzero(row.scores(ranks >= np.arange(1, len(row))[:, None]) < 0)
        middle = time.process_time()
        found = cen.analysis.counterfactuals(model, [text], target=int(1 - is_positive), count=1)
        sizes = len(found) or np.nan, flipped[0] + 1 if len(flipped) else np.nan
        return [*sizes, time.process_time() - middle, middle - start]

    warnings.filterwarnings("ignore", "The rows .* (meet|have no option)")
    chosen = judged("sst")["text"].tolist()[: JUDGED // 2]
    cen.analysis.counterfactuals(model, chosen[-3:], target=(0.5, 0.6), output=1)  # which compiles
    own, lime, seconds, lime_seconds = np.transpose(
        [results.get(f"flips-{i}", measure, text) for i, text in enumerate(chosen)]
    )
    both = np.isfinite(own + lime)
    common.print_target(
        f"{own[both].mean():.2f} words against {lime[both].mean():.2f}; fewer in "
        f"{np.sum(own < lime)} and more in {np.sum(own > lime)}; found for "
        f"{np.isfinite(own).sum()} sentences against {np.isfinite(lime).sum()}",
        own[both].mean() <= lime[both].mean() and np.isfinite(own[np.isfinite(lime)]).all(),
    )
    ratio = lime_seconds.sum() / seconds.sum()
    common.print_target(f"{seconds.mean():.2f} s a sentence: {ratio:.0f} times faster", ratio >= 20)


def main():
    for part in common.chosen([sst, banking, imdb, twin, cost, flips]):
        part()
