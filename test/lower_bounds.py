"""Prints the lower bounds in setup.py as exact pins. Usage: lower_bounds.py [EXTRA...]"""

import ast
import sys
from pathlib import Path

nodes = ast.walk(ast.parse((Path(__file__).parents[1] / "setup.py").read_text("utf-8")))
given = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
always, extras = (ast.literal_eval(given[key]) for key in ("install_requires", "extras_require"))
requirements = always + [requirement for extra in sys.argv[1:] for requirement in extras[extra]]
if unbounded := [requirement for requirement in requirements if ">=" not in requirement]:
    sys.exit(f"setup.py gives no lower bound for {', '.join(unbounded)}")
print("\n".join(requirements).replace(">=", "=="))
