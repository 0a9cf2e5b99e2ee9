"""Rules about imports that import-linter's layers can't state.

The graph includes imports inside functions and under TYPE_CHECKING.
"""

import sys
from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("cicada", include_external_packages=True, cache_dir=None)
    return {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}


def test_no_modules_import_each_other_in_a_circle(imports):
    assert "cicada.config.alerts" in imports["cicada.config.sections"]  # Inside a function.
    TopologicalSorter(imports).prepare()  # Its CycleError names the circle.


@pytest.mark.parametrize("part", ["cicada.system", "cicada.keeper"])
def test_a_part_uses_only_the_standard_library_and_system(imports, part):
    used = {each for name in imports if name.startswith(part) for each in imports[name]}
    assert "os" in used
    others = {each for each in used if not each.startswith((part, "cicada.system"))}
    assert others <= sys.stdlib_module_names
