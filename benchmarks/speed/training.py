"""What training the classifiers of texts and photos costs. Run it on an idle machine.

    python -m benchmarks speed.training [tensorflow] [jax] [torch]

It needs the `hub` extra and `transformers`. Each time is of one run in a new process, with any
tokenising and compiling, and without loading the backbone.
"""

from benchmarks import _common as common

results = common.Results(__name__)


def measure(backend, name):
    def run():
        return common.in_new_process("benchmarks.speed._training", name, KERAS_BACKEND=backend)

    return results.get(f"{backend}-{name}", run)


def main():
    backends = common.options.parts or ("tensorflow", "jax", "torch")
    plain = measure("torch", "plain_loop")
    texts = common.print_ratios({f"SST, {one}": (measure(one, "texts"), plain) for one in backends})
    photos = common.print_ratios({f"photos, {one}": measure(one, "photos") for one in backends})
    common.print_target("an epoch takes 1.8 times the plain loop's at best", min(texts) <= 1.8)
    if backends[0] == "tensorflow":
        common.print_target("and 2.5 times on the default back end", texts[0] <= 2.5)
    common.print_target("three epochs on photos take 3 passes", max(photos) <= 3)
