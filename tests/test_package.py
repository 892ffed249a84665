"""The import rule and the public surface."""

import ast
import collections
import graphlib
import inspect
import json
import os
import re

import keras
from helpers import ROOT, run_python

import cen

FLOORS = {
    name: floor
    for floor, names in enumerate(
        [
            "_backend _checks _config _memory _progress _rounding _types",
            "_chain inputs _table survival constraints",
            "_families _linear _additive",
            "explanations",
            "layers losses metrics regularizers",
            "_explain",
            "models",
            "analysis datasets",
            "estimators",
        ]
    )
    for name in names.split()
}
KERAS_PROTOCOL = {*dir(keras.Model), *dir(keras.metrics.Metric)} - {"call"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_downward_and_one_module_knows_the_back_ends():
    for path in (ROOT / "cen").rglob("*.py"):
        home = path.relative_to(ROOT / "cen").parts[0].removesuffix(".py")
        for name in imports(path):
            package, *rest = name.split(".")
            if package == "cen" and home != "__init__":
                assert FLOORS[rest[0]] <= FLOORS[home], f"{path} imports {name}"
            assert package not in ("tensorflow", "jax", "torch") or home == "_backend", path
            assert not name.startswith("keras.src"), path


def sources():
    for path in (ROOT / "cen").rglob("*.py"):
        yield path.relative_to(ROOT / "cen"), list(ast.walk(ast.parse(path.read_text())))


def test_no_package_reads_anothers_underscored_attributes():
    defined, used = collections.defaultdict(set), set()
    for path, nodes in sources():
        for node in nodes:
            if isinstance(node, ast.FunctionDef):
                defined[node.name].add(path.parts[0])
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                defined[getattr(node, "attr", None) or node.id].add(path.parts[0])
            elif isinstance(node, ast.Attribute) and re.match("_[a-z].*[a-z]$", node.attr):
                used.add((node.attr, path.parts[0]))
    assert not [(name, home) for name, home in used if defined[name] and home not in defined[name]]


def test_no_files_import_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "cen").rglob("*.py")
    }
    graph = {
        name: {one for full in imports(path) for one in (full, full.rpartition(".")[0])} & {*paths}
        for name, path in paths.items()
    }
    assert sum(map(len, graph.values())) > len(graph)
    graphlib.TopologicalSorter(graph).prepare()


def test_import_loads_nothing_beyond_keras():
    code = "import sys, keras; old = set(sys.modules); import cen; print(*set(sys.modules) - old)"
    loaded = run_python(code).split()
    assert "cen.layers" in loaded
    assert {name.split(".")[0] for name in loaded} == {"cen"}
    assert not [
        name for name in loaded if FLOORS.get([*name.split("."), ""][1], 0) > FLOORS["models"]
    ]


def signature(function):
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
    ]
    parameters.sort(key=lambda p: (p.kind, p.name if p.kind == p.KEYWORD_ONLY else ""))
    return str(inspect.Signature([p for p in parameters if p.name != "self"]))


def describe(path, value):
    if inspect.ismodule(value):
        for name in sorted(value.__all__):
            yield from describe(f"{path}.{name}", getattr(value, name))
        return
    yield path + signature(value.__init__ if inspect.isclass(value) else value)
    assert value.__doc__, f"{path} has no docstring"
    if inspect.isclass(value):
        for name, member in sorted(own_members(value).items()):
            member = member.__func__ if isinstance(member, staticmethod) else member
            yield f"{path}.{name}" + (signature(member) if inspect.isfunction(member) else "")


def own_members(kind):
    """Public members that this package defines, inherited ones too, and not Keras's protocol."""
    ours = [base for base in kind.__mro__[::-1] if base.__module__.split(".")[0] == "cen"]
    members = {name: member for base in ours for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if not re.match(r"_|set_\w+_request", name)  # scikit-learn adds the latter
        and not (hasattr(kind, "get_params") and name in inspect.signature(kind).parameters)
        and not (hasattr(kind, "get_config") and name in KERAS_PROTOCOL)
    }


def test_public_api_matches_its_snapshot():
    """UPDATE_API=1 rewrites it. A change that a documented program would notice is a break."""
    snapshot, lines = ROOT / "tests" / "public_api.txt", list(describe("cen", cen))
    if os.environ.get("UPDATE_API"):
        snapshot.write_text("\n".join(lines) + "\n")
    assert lines == snapshot.read_text().splitlines()


def test_every_public_name_has_an_example_that_the_tests_run():
    pages = " ".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    code = re.findall(r"^```python\n(.*?)^```", pages, re.DOTALL | re.MULTILINE)
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        code += ["".join(one["source"]) for one in cells if one["cell_type"] == "code"]
    names = {line.split("(")[0].split(".")[-1] for line in describe("cen", cen)}
    assert not names - {"call", *re.findall(r"\w+", " ".join(code))}
