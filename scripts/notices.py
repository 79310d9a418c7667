#!/usr/bin/env python3
"""notices.py TARGET: prints the licences of everything that is built into the binary for that target."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

NOTICE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
VENDORED_UI = Path(__file__).resolve().parent.parent / "crates/gateway/ui/vendor"


def linked_crates(target: str) -> list[dict[str, Any]]:
    command = ["cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={target}"]
    metadata = json.loads(subprocess.check_output(command))
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    waiting, reached = list(metadata["workspace_members"]), set()
    while waiting:
        if (crate := waiting.pop()) not in reached:
            reached.add(crate)
            waiting += [dep["pkg"] for dep in nodes[crate]["deps"] if any(use["kind"] is None for use in dep["dep_kinds"])]
    return [package for package in metadata["packages"] if package["id"] in reached and package["source"]]


def notices_in(folder: Path) -> list[Path]:
    """The search goes deep because crates carry C libraries, which have notices of their own."""
    found = (path for path in folder.rglob("*") if path.is_file() and NOTICE.search(path.name))
    return sorted(path for path in found if path.suffix not in (".rs", ".py", ".sh", ".json"))


def main(target: str) -> None:
    owners: dict[str, list[str]] = defaultdict(list)
    for crate in linked_crates(target):
        name = f"{crate['name']} {crate['version']}"
        texts = {path.read_text(errors="replace") for path in notices_in(Path(crate["manifest_path"]).parent)}
        for text in sorted(texts) or [f"Licence: {crate['license']}. Source: {crate['repository']}"]:
            owners[text.strip()].append(name)
    for path in notices_in(VENDORED_UI):
        owners[path.read_text().strip()].append(f"Control UI: {path.relative_to(VENDORED_UI)}")
    for text, names in owners.items():
        print("=" * 80, ", ".join(names), "", text, "", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
