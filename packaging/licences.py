"""Prints the licences of all that is linked into the standalone executable. Each text is printed once."""

import importlib.metadata
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ziglang

LICENCE_PATH = re.compile(r"licen[sc]e|copying|copyright|notice", re.IGNORECASE)
# These parts of a crate are not compiled into anything.
UNUSED_FOLDERS = {"assets", "contrib", "examples", "programs", "tests"}
ZIG = Path(ziglang.__file__).parent
RUNTIMES = {
    "LLVM's libc++": ZIG / "lib/libcxx/LICENSE.TXT",
    "LLVM's libc++abi": ZIG / "lib/libcxxabi/LICENSE.TXT",
    "LLVM's libunwind": ZIG / "lib/libunwind/LICENSE.TXT",
    "Zig's compiler runtime": ZIG / "LICENSE",
}
INTRODUCTION = """\
The ndkeep executable contains the libraries below, among them libnetcdf (netcdf-src) and HDF5 (hdf5-metno-src), and
Rust's standard library (MIT OR Apache-2.0). The unchanged source of each crate is at https://crates.io.
The texts of their licences follow the list. A crate that ships none is under the standard text that it names.
"""


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--features", "standalone"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates() -> list[dict[str, Any]]:
    tree = cargo("tree", "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", "host-tuple"))["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]


def licence_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        within = path.relative_to(folder)
        if path.is_file() and LICENCE_PATH.search(str(within)) and UNUSED_FOLDERS.isdisjoint(within.parts):
            yield within


def blosc_licences() -> dict[str, Path]:
    """The crate of c-blosc lacks its licence files. The wheel of numcodecs has them."""
    packed = importlib.metadata.files("numcodecs") or []
    found = {path.name: Path(path.locate()) for path in packed if "c-blosc" in path.parts}
    return {f"c-blosc, {name}": found[name] for name in ["LICENSE.txt", "BITSHUFFLE.txt", "FASTLZ.txt"]}


def main() -> None:
    print(INTRODUCTION)
    files = RUNTIMES | blosc_licences()
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        credit = ", ".join(crate["authors"]) or crate["repository"]
        print(f"{name}: {crate['license'] or 'see below'}" + (f"; {credit}" if credit else ""))
        folder = Path(crate["manifest_path"]).parent
        files |= {f"{name}, {within}": folder / within for within in licence_files(folder)}

    owners_by_text = defaultdict(list)
    for owner, path in files.items():
        owners_by_text[path.read_text(encoding="utf-8", errors="replace").strip()].append(owner)
    for text, owners in owners_by_text.items():
        print("", "=" * 100, *owners, "=" * 100, "", text, sep="\n")


if __name__ == "__main__":
    main()
