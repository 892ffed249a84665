"""Do intervals cover, and do tests hold their level? On 200 simulated tables for each cell.

    python -m benchmarks tables.audit [small] [large] [--tune] [--quick]

`--tune` takes other seeds, and a quarter as many.
"""

import numpy as np

from benchmarks import _common as common
from benchmarks.tables._designs import DESIGNS

RESULTS = common.Results(__name__)
MEASURES = ("covers", "bias / error", "false p", "false p_term")


def one_table(design, rows, seed):
    study = DESIGNS[design](np.random.default_rng(seed), rows)
    model = study.model.fit(study.table, study.y, **study.arguments)
    effect = model.effect(study.table, "w", (0, 1)).iloc[0]
    null = model.summary().loc[["null"]].iloc[0]
    covers = effect["lower"] <= study.truth <= effect["upper"]
    return [covers, effect["effect"] - study.truth, null["p"] < 0.05, null["p_term"] < 0.05]


def cell(design, rows):
    seeds = range(2) if common.options.quick else range(200)
    seeds = range(1000, 1050) if common.options.tune else seeds
    return [one_table(design, rows, seed) for seed in seeds]


def audit(rows):
    figures = {}
    for design in list(DESIGNS)[:: 4 if common.options.quick else 1]:
        found = np.array(RESULTS.get(f"{design}, {rows}", cell, design, rows), float)
        figures[design] = np.round(found.mean(axis=0) * [100, 1 / found[:, 1].std(), 100, 100], 1)
    lines = [[design, *line] for design, line in figures.items()]
    common.print_table([f"{rows} rows", *MEASURES], lines)
    missed = [design for design, line in figures.items() if not 92 <= line[0] <= 98]
    common.print_target(f"intervals cover 92 to 98%, except in {missed}", not missed)
    missed = [design for design, line in figures.items() if max(line[2:]) > 7]
    common.print_target(f"a true null is rejected at most 7%, except in {missed}", not missed)


def small():
    audit(200)


def large():
    audit(2000)


def main():
    for part in common.chosen([small, large]):
        part()
