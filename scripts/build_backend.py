"""Builds the package with maturin, after gathering the notices that the wheel must carry.

The binary holds some hundred crates, whose licences ask that their texts go with it. Those are read
from the crates' own sources at each build, so they follow `Cargo.lock`. This runs wherever pip
builds keyfold, which is why it needs nothing but cargo. Before a plain `maturin build`, run it.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
NOTICE_NAMES = ("COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE", "UNLICENSE")
HEADING = """\
keyfold's binary is built with Rust's standard library (MIT OR Apache-2.0) and these crates. Where a
crate offers a choice of licences, any one applies. Their licence texts and notices follow the list.
"""


def crates() -> list[dict[str, Any]]:
    """Those that a build on this kind of machine may use, other than keyfold's own."""
    command = ["cargo", "metadata", "--format-version=1", "--locked"]
    try:
        found = subprocess.check_output([*command, "--filter-platform=host-tuple"], cwd=ROOT)
    except FileNotFoundError:
        sys.exit("error: keyfold is built with Rust.\nHint: Get it from https://rustup.rs")
    except subprocess.CalledProcessError:
        sys.exit("error: cargo cannot list the crates.\nHint: If Rust is old, run `rustup update`.")
    return [crate for crate in json.loads(found)["packages"] if crate["source"]]


def notices_of(crate: dict[str, Any]) -> list[str]:
    folder = Path(crate["manifest_path"]).parent
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    # Below the top are those of bundled code, such as a C library's.
    named = (file for file in files if file.name.upper().startswith(NOTICE_NAMES))
    return [file.read_text("utf-8", "replace").strip() for file in named if file.suffix != ".rs"]


def write_notices() -> None:
    lines, holders = [HEADING], defaultdict(list)
    for crate in crates():
        name, notices = f"{crate['name']} {crate['version']}", notices_of(crate)
        lines.append(f"{name}: {crate['license']}")
        if not notices:
            authors = ", ".join(crate["authors"]) or f"the authors of {crate['repository']}"
            lines.append(f"    Copyright {authors}. The crate has no copy of its licence.")
        for notice in dict.fromkeys(notices):
            holders[notice].append(name)
    for notice, names in holders.items():
        lines += ["", "=" * 100, f"From {', '.join(names)}:", "", notice]
    (ROOT / "THIRD-PARTY-NOTICES").write_text("\n".join(lines) + "\n", "utf-8")


def __getattr__(hook: str) -> Any:
    """Gives maturin's build hooks, as PEP 517 names them."""
    import maturin

    if hook.startswith(("build_", "prepare_")):
        write_notices()
    return getattr(maturin, hook)


if __name__ == "__main__":
    write_notices()
