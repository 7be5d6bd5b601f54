"""import-linter orders the packages. Within one, too, no module may lead back to itself."""

from graphlib import TopologicalSorter

import grimp


def test_no_imports_form_a_circle():
    """Imports inside functions, and those for type checking, count. A failure names the circle."""
    graph = grimp.build_graph("gazezoo", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("gazezoo._report.expertise") < order.index("gazezoo._public.expertise_study")
