import subprocess
import sys


def test_the_domains_that_are_imported_on_demand_change_no_earlier_answer():
    program = """
import sys, arrayort
from arrayort.ops import registry
assert "arrayort.ops.contrib.experts" not in sys.modules
known = [(*key, n) for key, versions in registry._DEFINITIONS.items() for n in range(min(versions), 40)]
before = {asked: registry.find(*asked) for asked in known}
assert registry.find("com.microsoft", "MoE", 1)
assert all(registry.find(*asked) is found for asked, found in before.items())
"""
    subprocess.run([sys.executable, "-c", program], check=True)
