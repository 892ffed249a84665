"""Plain transformers with their usual heads, and how a method's ranking of words is judged."""

import keras
import numpy as np
from keras import layers, ops

import cen
from cen import _backend
from cen.inputs._tokens import Window
from cen.models._text_input import TextInput

MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
TEACHER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MEASURES = ("single r", "sets r", "r with people")
SETS, LIMIT = 50, 256


class UsualHead(keras.Model):
    """It reads the first token. BERT has its own pooling layer, and DistilBERT is given one."""

    def __init__(self, backbone, classes):
        super().__init__()
        self.backbone, self.dropout = backbone, layers.Dropout(0.1)
        self.is_bert = isinstance(backbone.output, dict)
        self.pooler = None if self.is_bert else layers.Dense(backbone.hidden_dim, "relu")
        self.head = layers.Dense(classes, dtype="float32")

    def given(self, inputs):
        found = {name: inputs[name][:, 0] for name in ("token_ids", "padding_mask")}
        found["segment_ids"] = ops.zeros_like(found["token_ids"])
        return {name: found[name] for name in self.backbone.input}

    def logits(self, output, training=False):
        pooled = output["pooled_output"] if self.is_bert else self.pooler(output[:, 0])
        return self.head(self.dropout(pooled, training=training))

    def call(self, inputs, training=False):
        return self.logits(self.backbone(self.given(inputs), training=training), training)


class PlainInput(TextInput):
    """The same tokeniser, batches and schedule. A text is cut at 256 tokens."""

    rate = 1e-4

    def network(self, outputs):
        return UsualHead(self.backbone, outputs)

    def learning_rate(self):
        return self.rate

    def windows(self, rows):
        def cut(values):
            return values[:-1][: LIMIT - 1] + values[-1:]

        frame = [one for end in self.tokenizer._ends for one in end]
        empty = frame, *[[0] * len(frame)] * 2
        found = self.tokenizer.windows(list(rows), "word", 10**6)
        return [[Window(*map(cut, row[0] if row else empty))] for row in found]


class Plain(cen.models.TextClassifier):
    _input_kind = PlainInput


def plain(preset, classes, rate):
    model = Plain.from_preset(preset, classes)
    model._input.rate = rate
    if model.network.is_bert:
        model.network.backbone.pooled_dense.trainable = True
    model.compile()
    return model


def teacher():
    """The published classifier, with the head that KerasHub's backbone leaves out."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    model = Plain.from_preset(f"hf://{TEACHER}", 2)
    heads = {"pre_classifier": model.network.pooler, "classifier": model.network.head}
    with safe_open(hf_hub_download(TEACHER, "model.safetensors"), "numpy") as file:
        for name, layer in heads.items():
            layer.set_weights([file.get_tensor(f"{name}.{part}").T for part in ("weight", "bias")])
    return model


class Sentence:
    """One score as words are deleted, in the form that the peers take.

    It is the log-odds of the second of two classes, or else the predicted class's centred logit.
    """

    def __init__(self, model, words):
        self.model, self.words, self.text = model, np.array(words, object), " ".join(words)
        self.direction, count = np.array([-1.0, 1.0]), model.num_classes
        if count > 2:
            self.direction = np.eye(count)[model.predict_on_batch([self.text]).argmax()] - 1 / count

    def __len__(self):
        return len(self.words)

    def scores(self, kept):
        copies = np.array([" ".join(self.words[line]) for line in np.asarray(kept, bool)], object)
        distinct, positions = np.unique(copies, return_inverse=True)
        return (self.model.predict(distinct, verbose=0) @ self.direction)[positions]

    def add_up(self, starts, values):
        """From numbers that start at these characters, to one for each of the given words."""
        ends = np.cumsum([len(word) + 1 for word in self.words])
        return np.bincount(np.searchsorted(ends, starts, "right"), values, len(self))

    def evidence(self, model=None):
        row = cen.explain(model or self.model, [self.text])[0]
        return self.add_up(row.spans[:, 0], row.evidence @ self.direction)

    def integrated_gradients(self):
        """Of a plain model. The words' embeddings grow from zero, and the special tokens stay."""
        usual, encoded = self.model.network, self.model.encode([self.text])
        backbone, given, words = usual.backbone, usual.given(encoded), encoded["word_ids"][0, 0]
        first = backbone.get_layer(f"token{'' if usual.is_bert else '_and_position'}_embedding")
        ids = given.pop("token_ids")
        rest = keras.Model([first.output, *map(backbone.input.get, given)], backbone.output)
        embedded = (one(ids) for one in (backbone.token_embedding, first))
        vectors, whole = (_backend.to_host(ops.cast(one, "float32")) for one in embedded)
        points, weights = np.polynomial.legendre.leggauss(32)
        path = whole - vectors * np.where(words > 0, (1 - points[:, None]) / 2, 0)[..., None]
        others = [ops.repeat(one, len(path), axis=0) for one in given.values()]

        def score(values):
            logits = usual.logits(rest([values[0], *others]))
            return ops.sum(logits * ops.convert_to_tensor(self.direction, "float32"))

        (slopes,) = _backend.gradient(score, [ops.convert_to_tensor(path, "float32")])
        pieces = (np.tensordot(weights / 2, _backend.to_host(slopes), 1) * vectors[0]).sum(axis=1)
        starts = np.array(
            [word.start for word in self.model._input.tokenizer.words([self.text])[0]]
        )
        return self.add_up(starts[words[words > 0] - 1], pieces[words > 0])


def judge(model, method, table):
    """Each text's `MEASURES`, the last only if it has ratings. All methods meet the same sets."""
    lines = []
    for number, row in enumerate(table.itertuples()):
        sentence, rng = Sentence(model, row.words), np.random.default_rng(number)
        values, count = method(sentence), len(sentence)
        sets = rng.random((SETS, count)) < rng.random((SETS, 1))
        scores = sentence.scores(np.vstack([~np.eye(count, dtype=bool), sets]))
        pairs = [(values, -scores[:count]), (sets @ values, scores[count:])]
        pairs += [(values, row.ratings)] if "ratings" in table else []
        lines.append([np.corrcoef(*pair)[0, 1] for pair in pairs])
    return lines
