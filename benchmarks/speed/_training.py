"""The measures of speed.training, for the current back end. Each prints its seconds."""

import json
import sys

import numpy as np

from benchmarks import _common as common
from benchmarks import _readers as readers

MINILM, BATCH = "sentence-transformers/all-MiniLM-L6-v2", 32
PHOTOS, EPOCHS = 320, 3


def plain_loop():
    """The loop of the `transformers` guide: shuffled batches, each padded to its longest text."""
    import torch
    import transformers

    model = transformers.AutoModelForSequenceClassification.from_pretrained(MINILM).train()
    tokenizer, table = transformers.AutoTokenizer.from_pretrained(MINILM), readers.sst("train")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    table = table.sample(frac=1, random_state=0)

    def epoch():
        for start in range(0, len(table), BATCH):
            rows = table[start : start + BATCH]
            inputs = tokenizer(list(rows["text"]), padding=True, return_tensors="pt")
            model(**inputs, labels=torch.tensor(list(rows["label"]))).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return common.seconds(epoch)


def texts():
    import cen

    model, table = cen.models.TextClassifier.from_preset(f"hf://{MINILM}", 2), readers.sst("train")
    return common.seconds(model.fit, table["text"], table["label"], BATCH, verbose=0)


def photos():
    """Of our fit, and of one pass of the same backbone over the whole photos."""
    import keras_hub

    import cen

    preset, (pixels, table) = "hf://facebook/dinov2-small", readers.flowers(224)
    pixels, labels = pixels[:PHOTOS], table["label"][:PHOTOS]
    backbone = keras_hub.models.Backbone.from_preset(preset, image_shape=(224, 224, 3))
    model = cen.models.ImageClassifier.from_preset(preset, 5)
    return [
        common.seconds(model.fit, pixels, labels, epochs=EPOCHS, verbose=0),
        common.seconds(backbone.predict, {"images": pixels / np.float32(255)}, 16, verbose=0),
    ]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
