"""nlos methods"""

import json

from nloskit import registry
from nloskit.cli.common import AsJson


def methods(as_json: AsJson = False) -> None:
    """List the reconstruction methods, with their papers and options."""
    rows = [
        {
            "name": "auto",
            "summary": "The method that suits the capture",
            "paper": "",
            "needs": "any scan",
            "options": [],
        }
    ]
    rows += [
        {
            "name": method.name,
            "summary": method.summary,
            "paper": method.paper,
            "needs": method.needs.text,
            "options": [option.name for option in method.options],
        }
        for method in registry.METHODS.values()
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        print(f"{row['name']:8}{row['summary']}. Takes {row['needs']}.")
        if row["paper"]:
            print(f"{'':8}{row['paper']}")
        if row["options"]:
            print(" " * 7, *(f"--{name.replace('_', '-')}" for name in row["options"]))
