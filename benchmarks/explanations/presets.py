"""Other families of backbone at the defaults, on small subsets, each against its usual head.

    python -m benchmarks explanations.presets [roberta] [multilingual] [vit] [--half]

It needs the `hub` extra. Neither model is tuned, but for the rate of the photos' usual head.
"""

import keras

import cen
from benchmarks import _common as common
from benchmarks.explanations import _transformers as nets
from benchmarks.explanations import flowers, pretrained

TEXTS, TEST_TEXTS, TEXT_EPOCHS, PHOTOS, TEST_PHOTOS = 1200, 1000, 2, 240, 300
results = common.Results(__name__)


def compare_texts(name, preset, plain_rate):
    train, test = pretrained.tables("sst")
    train, test = train.sample(TEXTS, random_state=0), test.sample(TEST_TEXTS, random_state=0)

    def measure(is_ours):
        keras.utils.set_random_seed(0)
        if is_ours:
            model = cen.models.TextClassifier.from_preset(preset, 2)
        else:
            model = nets.plain(preset, 2, plain_rate)
        model.fit(train["text"], train["label"], epochs=TEXT_EPOCHS, verbose=2)
        found = pretrained.accuracies(model, test)
        if is_ours:
            found["removal"] = nets.judge(model, nets.Sentence.evidence, pretrained.judged("sst"))
        return found

    own, plain = (results.get(f"{name}-{k}", measure, k == "ours") for k in ("ours", "plain"))
    sets_r = common.print_means(nets.MEASURES, {name: own["removal"]})[name][1]
    report(own["accuracy"], plain["accuracy"])
    common.print_target("sets r at least 0.85", sets_r >= 0.85)


def report(own, plain):
    common.print_target(f"accuracy {own:.1f} is within 2 points of {plain:.1f}", own >= plain - 2)


def roberta():
    compare_texts("roberta", "hf://FacebookAI/roberta-base", 3e-5)


def multilingual():
    preset = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    compare_texts("multilingual", preset, 1e-4)


def vit():
    counts = PHOTOS, PHOTOS // 2, TEST_PHOTOS
    train, held, test = (
        [one[:count] for one in part] for part, count in zip(flowers.splits(), counts, strict=True)
    )

    def measure(is_ours):
        keras.utils.set_random_seed(0)
        model = flowers.ours("vit") if is_ours else flowers.plain("vit")
        if is_ours:
            model.fit(*train, epochs=flowers.EPOCHS, verbose=2)
        else:
            flowers.fit_plain(model, train, held)
        return flowers.accuracy(model, *test)

    report(*(results.get(f"vit-{k}", measure, k == "ours") for k in ("ours", "plain")))


def main():
    for part in common.chosen([roberta, multilingual, vit]):
        part()
