"""import-linter orders the packages. Within one, too, no module may lead back to itself."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp


def test_no_imports_form_a_circle():
    """Imports inside functions, and those for type checking, count. A failure names the circle."""
    graph = grimp.build_graph("gazezoo", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("gazezoo._report.expertise") < order.index("gazezoo._public.study_expertise")


def test_every_name_that_a_benchmark_imports_exists():
    """No test runs the benchmarks, and they use private names."""
    paths = list((Path(__file__).parents[2] / "benchmarks").rglob("*.py"))
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    ours = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("gazezoo")]
    assert len(ours) > len(paths)
    for node in ours:
        exec(ast.unparse(node), {})


def test_a_fit_does_not_load_what_only_its_analyses_need():
    heavy = {"sklearn", "scipy.stats", "matplotlib"}
    code = f"import sys, gazezoo; gazezoo.fit; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_report_of_a_fit_does_not_load_the_classifiers():
    code = "import sys, gazezoo._report, gazezoo.plots._diagnostics; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_nodes_checks_and_timings_load_without_what_a_bare_node_lacks():
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    lacking = "polars", "pandas", "sklearn", "matplotlib", "rich", "typer", "arviz", "numpyro.infer.gibbs"
    code = f"""
import sys, numpyro
sys.path[:0] = {[str(benchmarks / name) for name in ("node", "speed")]}
sys.modules |= dict.fromkeys({lacking})
import checks, timings, lazy_loader
print(lazy_loader.__file__)
"""
    found = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    assert Path(found) == benchmarks / "node" / "lazy_loader.py"
