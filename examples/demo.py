"""Trains, explains and checks a CEN on scikit-learn's digits, and then a table with a text."""

import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import cen

OUTPUT = Path("output")
NAMES = [f"pixel ({row}, {column})" for row in range(8) for column in range(8)]


def train(contextual, inputs, labels):
    keras.utils.set_random_seed(0)
    image, pixels = keras.Input((8, 8, 1)), keras.Input((64,))
    h = keras.layers.Conv2D(16, 3, activation="relu")(image)
    h = keras.layers.Dense(64, "relu")(keras.layers.Flatten()(h))
    h = keras.layers.Dropout(0.2)(h)
    if contextual:
        digit = cen.layers.ContextualDense(10, "softmax")(pixels, context=h)
        model = keras.Model([image, pixels], digit)
    else:
        model = keras.Model(image, keras.layers.Dense(10, "softmax")(h))
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy")
    model.fit(inputs, labels, epochs=40, batch_size=64, verbose=0)
    return model


def save_picture(image, explanation, path):
    figure, (left, middle, right) = plt.subplots(
        1, 3, figsize=(13, 4), width_ratios=(0.8, 1, 1.1), layout="constrained"
    )
    left.imshow(image, cmap="gray_r")
    left.set(title="The context: an image", xlabel="Pixel column", ylabel="Pixel row")
    cen.analysis.plot_weight_image(explanation, (8, 8), ax=middle)
    middle.set_title("The linear model made for this image")
    cen.analysis.plot_contributions(explanation, max_attributes=8, ax=right)
    figure.savefig(path, dpi=90)
    plt.close(figure)


def show_a_mixed_table():
    """Made-up listings, whose title adds to the price and changes what the area is worth."""
    rng = np.random.default_rng(0)
    moods = rng.choice(["bright", "cosy", "quiet", "dark", "luxury"], 1000)
    homes = rng.choice(["flat", "loft", "studio"], 1000)
    extras = rng.choice(["near the park", "with a view", "by the station"], 1000)
    table = pd.DataFrame(
        {"area": rng.uniform(20, 120, 1000).round(), "floor": rng.integers(6, size=1000)}
    )
    table["title"] = list(map(" ".join, zip(moods, homes, extras, strict=True)))
    per_metre = 0.008 + 0.006 * (moods == "luxury")
    log_price = 4.5 + per_metre * (table["area"] - 70) + 0.03 * table["floor"]
    log_price += 0.2 * (homes == "loft") - 0.15 * (moods == "dark") + rng.normal(0, 0.1, 1000)

    model = cen.estimators.CENRegressor(inputs={"title": cen.inputs.Text()})
    model.fit(table, log_price.rename("log price"))
    new = pd.DataFrame({"area": [110], "floor": [4], "title": ["luxury loft near the park"]})
    row = model.explain(new).in_percent()[0]
    print("\nA table with a text among its columns, on made-up listings")
    print(row, row.within("title"), sep="\n")
    cen.analysis.plot_row(row).savefig(OUTPUT / "listing.png", dpi=90)
    print(f"Picture: {OUTPUT / 'listing.png'}")


def main():
    digits = load_digits()
    images, test_images, labels, test_labels = train_test_split(
        digits.images[..., None] / 16, digits.target, random_state=0, stratify=digits.target
    )
    mean = images.mean(axis=0)
    pixels, test_pixels = ((one - mean).reshape(-1, 64) for one in (images, test_images))
    inputs = [test_images, test_pixels]

    print(f"Training three models on {len(labels)} digits...")
    linear = LogisticRegression(max_iter=1000).fit(pixels, labels)
    plain = train(False, images, labels)
    model = train(True, [images, pixels], labels)
    predictions = {
        "logistic regression": linear.predict(test_pixels),
        "plain network": plain.predict(test_images, verbose=0).argmax(axis=1),
        "CEN": model.predict(inputs, verbose=0).argmax(axis=1),
    }
    print(f"\nTest accuracy on {len(test_labels)} digits")
    for name, predicted in predictions.items():
        print(f"  {name:<20} {(predicted == test_labels).mean():.1%}")

    classes = [f"digit {digit}" for digit in range(10)]
    explanation = cen.explain(model, inputs, attribute_names=NAMES, output_names=classes)
    print(f"\nThe first test image shows a {test_labels[0]}. Pixels are measured from their mean.")
    print(explanation[0])

    OUTPUT.mkdir(exist_ok=True)
    save_picture(test_images[0], explanation[0], OUTPUT / "explanation.png")
    print(f"\nPicture: {OUTPUT / 'explanation.png'}")

    names = {"attribute_names": NAMES, "output_names": classes}
    # Knowing how the attributes follow from the image lets the checks take regions out of it.
    link = {"attributes_from": lambda batch: (batch - mean).reshape(-1, 64)}
    print("\nCan these explanations be believed?")
    print(cen.analysis.diagnose(model, inputs, test_labels, attribute_names=NAMES, **link))
    path = OUTPUT / "report.html"
    cen.analysis.write_report(model, inputs, test_labels, path, **names, **link)
    print(f"\nReport: {path}")
    page = cen.explore(model, inputs, test_labels, title="Digits", **names)
    print(f"Explorer: {page.save(OUTPUT / 'explorer.html')}")

    print("\nWhich explanation best predicts what removing a region does?")
    print(cen.analysis.faithfulness(model, inputs, rows=20, num_samples=1000, **link))
    show_a_mixed_table()


if __name__ == "__main__":
    main()
