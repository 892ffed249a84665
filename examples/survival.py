"""Recurrence after breast cancer (GBSG2, which ships with lifelines): fit, score and explain."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
from lifelines.datasets import load_gbsg2
from sklearn.model_selection import train_test_split

import cen

table = load_gbsg2()
days, recurred = table["time"], table["cens"]
attributes = pd.DataFrame(
    {
        "age": table["age"],
        "log tumour size": np.log(table["tsize"]),
        "log positive nodes": np.log(table["pnodes"]),
        "log progesterone receptor": np.log1p(table["progrec"]),
        "log oestrogen receptor": np.log1p(table["estrec"]),
        "grade III": table["tgrade"] == "III",
        "hormone therapy": table["horTh"] == "yes",
    },
    dtype=float,
)
train, test = train_test_split(table.index, random_state=0, stratify=recurred)
numeric = attributes.columns[:5]
attributes[numeric] -= attributes.loc[train, numeric].mean()
attributes[numeric] /= attributes.loc[train, numeric].std()
seen = {"time": days[train], "event": recurred[train]}
unseen = {"time": days[test], "event": recurred[test]}

keras.utils.set_random_seed(0)
grid = cen.survival.make_time_grid(**seen, num_intervals=8, horizon=5 * 365)
patient = keras.Input((attributes.shape[1],))
h = keras.layers.Dropout(0.5)(keras.layers.Dense(16, "relu")(patient))
head = cen.layers.ContextualSurvival(
    grid,
    time_unit="days",
)
model = keras.Model(patient, head(patient, context=h))
model.compile(keras.optimizers.Adam(0.01), cen.losses.SurvivalLoss(grid))
stop = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
model.fit(
    attributes.loc[train],
    cen.survival.make_targets(**seen),
    validation_split=0.2,
    epochs=100,
    callbacks=[stop],
    verbose=0,
)

predictions = {"CEN": model.predict(attributes.loc[test], verbose=0)}
for method in ("cox", "aalen", "kaplan-meier"):
    predictions[method] = cen.survival.baseline_predictions(
        method, attributes.loc[train], attributes.loc[test], grid, **seen
    )
print(cen.survival.score_table(predictions, grid, **unseen).round(3))

highest_risk = cen.survival.restricted_mean_time(predictions["CEN"], grid).argmin()
explanation = cen.explain(model, attributes.loc[test]).cumulative()[highest_risk]
print(explanation)

groups = np.where(table.loc[test, "pnodes"] > 3, "4 or more nodes", "1 to 3 nodes")
plots = {
    "patient": cen.analysis.plot_time_heatmap(explanation),
    "curves": cen.analysis.plot_survival_curves(
        predictions["CEN"], grid, groups=groups, time_unit="days"
    ),
    "calibration": cen.analysis.plot_calibration(
        predictions["CEN"], grid, 730, **unseen, num_groups=4, time_unit="days"
    ),
}
Path("output").mkdir(exist_ok=True)
for name, ax in plots.items():
    ax.figure.savefig(f"output/survival-{name}.png", dpi=90)
print("Pictures: output/survival-*.png")
