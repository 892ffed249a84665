"""The layers' default form: global weights, a change that must earn its place, and `own`.

    score = intercept + (global weights + change(context)) . attributes + own(context)

docs/method-layers.md gives the equations, under the names that are used here.
"""
