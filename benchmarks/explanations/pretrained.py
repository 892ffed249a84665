"""TextClassifier on the Stanford Sentiment Treebank, against its backbone with the usual head.

    python -m benchmarks explanations.pretrained [--tune]

It needs the `hub`, `lime` and `shap` extras. Both models fine-tune MiniLM-L6 on the sentences'
labels, on the same batches and with the same optimiser. The post-hoc methods explain the plain one.
"""

import time

import keras
import numpy as np
from keras import ops

import cen
from benchmarks import _common as common
from benchmarks.speed._measures import alternate
from cen import _backend
from cen._places import texts
from cen.analysis._posthoc import peers
from notebooks import readers

PRESET = "hf://sentence-transformers/all-MiniLM-L6-v2"
SEEDS, EPOCHS, JUDGED, SETS, SAMPLES = (0,), 2, 40, 50, 1000
NEGATION = r"(?i)(?:^| )(?:not|n't|no|never|nothing|neither|nor|without|hardly)(?: |$)"
MEASURES = ("single r", "sets r", "r with people")
results = common.Results(__name__)


def plain_classifier():
    """BERT's usual head, with dropout, behind the same tokeniser, batches and schedule."""

    class Usual(keras.Model):
        def __init__(self, backbone):
            super().__init__()
            self.backbone, self.dropout = backbone, keras.layers.Dropout(0.1)
            self.head = keras.layers.Dense(2)

        def call(self, inputs, training=False):
            given = {name: inputs[name][:, 0] for name in ("token_ids", "padding_mask")}
            given["segment_ids"] = ops.zeros_like(given["token_ids"])
            pooled = self.backbone(given, training=training)["pooled_output"]
            return self.head(self.dropout(pooled, training=training))

    class Plain(cen.models.TextClassifier):
        def _network(self, backbone):
            return Usual(backbone)

    model = Plain.from_preset(PRESET, 2)
    model.network.backbone.pooled_dense.trainable = True
    return model


def trained(name, seed):
    keras.utils.set_random_seed(seed)
    model = (
        plain_classifier() if name == "plain" else cen.models.TextClassifier.from_preset(PRESET, 2)
    )
    train = readers.sst("train")

    def fit():
        start = time.process_time()
        model.fit(train["text"], train["label"], epochs=EPOCHS, verbose=2)
        results.get(f"{name}-{seed}-processor-seconds", lambda: time.process_time() - start)

    return results.trained(f"{name}-{seed}", model, fit)


class Sentence:
    """The log-odds of "positive" as its words are deleted, in the form that the peers take."""

    def __init__(self, model, words):
        self.model, self.words = model, np.array(words, object)

    def __len__(self):
        return len(self.words)

    def scores(self, kept):
        texts = np.array([" ".join(self.words[line]) for line in np.asarray(kept, bool)], object)
        distinct, positions = np.unique(texts, return_inverse=True)
        return (self.model.predict(distinct, verbose=0) @ [-1.0, 1.0])[positions]

    def add_up(self, starts, values):
        """From numbers that start at these characters, to one for each of the treebank's words."""
        ends = np.cumsum([len(word) + 1 for word in self.words])
        return np.bincount(np.searchsorted(ends, starts, "right"), values, len(self))

    def evidence(self):
        row = cen.explain(self.model, [" ".join(self.words)])[0]
        return self.add_up(row.spans[:, 0], row.evidence @ [-1.0, 1.0])

    def integrated_gradients(self):
        """The words' embeddings grow from zero, and the special tokens stay."""
        usual, text = self.model.network, " ".join(self.words)
        backbone, encoded = usual.backbone, self.model.encode([text])
        inputs = [backbone.token_embedding.output, *map(backbone.input.get, OTHER_INPUTS)]
        rest = keras.Model(inputs, backbone.output["pooled_output"])
        ids, mask, words = (encoded[k][0] for k in ("token_ids", "padding_mask", "word_ids"))
        vectors = _backend.to_host(backbone.token_embedding(ids))
        points, weights = np.polynomial.legendre.leggauss(32)
        path = vectors * np.where(words > 0, (points[:, None] + 1) / 2, 1)[..., None]
        others = [np.repeat(one, len(path), axis=0) for one in (0 * mask, mask)]

        def score(values):
            logits = usual.head(rest([values[0], *map(ops.convert_to_tensor, others)]))
            return ops.sum(logits[:, 1] - logits[:, 0])

        slopes = _backend.to_host(
            _backend.gradient(score, [ops.convert_to_tensor(path, "float32")])[0]
        )
        pieces = (np.tensordot(weights / 2, slopes, 1) * vectors[0]).sum(axis=1)
        starts = np.array([word.start for word in texts.words([text])[0]])
        return self.add_up(starts[words[words > 0] - 1], pieces[words[0] > 0])


OTHER_INPUTS = ("segment_ids", "padding_mask")
METHODS = {
    "evidence": ("ours", Sentence.evidence),
    "integrated gradients": ("plain", Sentence.integrated_gradients),
    "LIME": ("plain", lambda sentence: peers.lime(sentence, SAMPLES, 0)),
    "SHAP": ("plain", lambda sentence: peers.shap(sentence, SAMPLES, 0)),
}


def judge(model, method, table):
    """Each sentence's measures. Every method meets the same sets of words."""
    lines = []
    for number, (words, ratings) in enumerate(zip(table["words"], table["ratings"], strict=True)):
        sentence, rng = Sentence(model, words), np.random.default_rng(number)
        values = method(sentence)
        sets = rng.random((SETS, len(words))) < rng.random((SETS, 1))
        scores = sentence.scores(np.vstack([~np.eye(len(words), dtype=bool), sets]))
        pairs = (
            (values, -scores[: len(words)]),
            (sets @ values, scores[len(words) :]),
            (values, ratings),
        )
        lines.append([np.corrcoef(*pair)[0, 1] for pair in pairs])
    return lines


def accuracies(model, table):
    is_right = model.predict(table["text"], verbose=0).argmax(axis=1) == table["label"].to_numpy()
    is_negated = table["text"].str.contains(NEGATION).to_numpy()
    return {"all": 100 * is_right.mean(), "negated": 100 * is_right[is_negated].mean()}


def costs(model, table):
    """Seconds, side by side. LIME draws its default 5,000 samples, for a text of median length."""
    batch = table["text"][:256].tolist()
    words = sorted(table["words"], key=len)[len(table) // 2]
    sentence = Sentence(model, words)
    sides = lambda: cen.explain(model, batch), lambda: model.predict(batch, verbose=0)
    lime = alternate(lambda: peers.lime(sentence, 5000, 0), rounds=1)
    return {
        "explain / predict": alternate(*sides, rounds=5),
        "LIME / explain": lime + alternate(sentence.evidence, rounds=30),
    }


def main():
    test = readers.sst("dev" if common.options.tune else "test")
    # A correlation needs a few words, and ratings that differ.
    judged = test[test["ratings"].map(lambda one: len(one) >= 6 and len(set(one)) > 1)]
    judged, scores, measures = judged.sample(JUDGED, random_state=0), {}, {}
    for seed in SEEDS:
        for name in ("ours", "plain"):
            model = trained(name, seed)
            line = results.get(f"{name}-{seed}-accuracy", accuracies, model, test)
            line["seconds"] = results.get(f"{name}-{seed}-processor-seconds", float, "nan")
            scores.setdefault(name, []).append(line)
            if name == "ours":
                times = results.get("costs", costs, model, test)
            for label, (owner, method) in METHODS.items():
                if owner == name:
                    found = results.get(f"{label}-{seed}", judge, model, method, judged)
                    measures.setdefault(label, []).extend(found)
    print(f"{len(test)} sentences, {test['text'].str.contains(NEGATION).sum()} with a negation")
    header = ["model", "accuracy", "with a negation", "processor seconds to train"]
    common.print_table(header, common.spread_rows(scores, 1))
    means = {label: np.mean(lines, axis=0) for label, lines in measures.items()}
    errors = {
        label: np.std(one, axis=0, ddof=1) / len(one) ** 0.5 for label, one in measures.items()
    }
    cells = [[k, *map("{:.2f} ± {:.2f}".format, means[k], errors[k])] for k in means]
    common.print_table(["method", *MEASURES], cells)

    ours, plain = ({k: np.mean([r[k] for r in scores[n]]) for k in line} for n in ("ours", "plain"))
    own, best = means.pop("evidence"), np.max(list(means.values()), axis=0)
    common.print_target("accuracy within 0.5 points", ours["all"] >= plain["all"] - 0.5)
    common.print_target("with a negation, within 2", ours["negated"] >= plain["negated"] - 2)
    common.print_target("single r and sets r at least 0.90", min(own[:2]) >= 0.9)
    common.print_target("sets r and r with people ahead of all peers", all(own[1:] > best[1:]))
    common.print_target("training costs at most twice", ours["seconds"] <= 2 * plain["seconds"])
    ratios = {name: one[0] / one[1] for name, one in times.items()}
    common.print_table(["ratio", "value", "seconds"], [[k, ratios[k], times[k]] for k in times])
    common.print_target("explaining costs at most 1.2 times", ratios["explain / predict"] <= 1.2)
    common.print_target("one text is 100 times faster than LIME", ratios["LIME / explain"] >= 100)
