"""The benchmarks, in a folder for each subject. `python -m benchmarks` lists them.

A module whose name starts with an underscore is a helper. Every other module in a subject's folder
is a benchmark: it has a `main`, its docstring gives its command, and no other module imports it.
"""
