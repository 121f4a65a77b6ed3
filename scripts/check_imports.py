"""Fails if source files of a crate import each other in a circle.

Usage: check_imports.py [CRATE_FOLDER ...]. With no folder, it checks every crate under `crates`.

A name counts as coming from the file that defines it, whichever module re-exports it. Tests do not count.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ItemPath = tuple[str, ...]

NOT_CODE = re.compile(r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\n[^\n]*mod \w+(;| \{.*?^\})", re.DOTALL | re.MULTILINE)
# In an inline module, `super` is the file itself.
INLINE_USE = re.compile(r"^ +use super::[^;]+;", re.MULTILINE)
USE = re.compile(r"(\bpub(?:\([^)]*\))?\s+)?\buse\s+([^;<]+);")


@dataclass
class Module:
    file: Path
    aliases: dict[str, ItemPath]
    used: list[ItemPath]


def use_tree(text: str) -> Iterator[tuple[str, ItemPath]]:
    """Each name that a `use` declaration brings in, with its path."""
    prefixes: list[ItemPath] = [()]
    for path, mark in re.findall(r"([^{},]*)([{},]|$)", text):
        path, _, alias = path.strip().partition(" as ")
        segments = prefixes[-1] + tuple(filter(None, path.split("::")))
        if mark == "{":
            prefixes.append(segments)
            continue
        if path:
            segments = segments[:-1] if segments[-1] == "self" else segments
            yield alias or segments[-1], segments
        if mark == "}":
            prefixes.pop()


def read_modules(file: Path, path: ItemPath = ()) -> dict[ItemPath, Module]:
    """The module in `file` and those under it."""
    code = INLINE_USE.sub("", TEST_MODULE.sub("", NOT_CODE.sub('""', file.read_text())))
    body = USE.sub("", code)
    module = Module(file, {}, [tuple(found.split("::")) for found in re.findall(r"\b\w+(?:::\w+)+", body)])
    for is_public, tree in USE.findall(code):
        for name, target in use_tree(tree):
            module.aliases[name] = target
            if not is_public or re.search(rf"\b{re.escape(name)}\b", body):
                module.used.append(target)
    modules = {path: module}
    folder = file.parent if file.stem in ("lib", "main", "mod") else file.with_suffix("")
    for child in re.findall(r"\bmod (\w+);", code):
        flat = folder / f"{child}.rs"
        modules |= read_modules(flat if flat.exists() else folder / child / "mod.rs", (*path, child))
    return modules


def defining_file(modules: dict[ItemPath, Module], start: ItemPath, target: ItemPath) -> Path | None:
    """The file that defines `target`, as the module `start` spells it, or None if another crate does."""
    at = start
    for index, name in enumerate(target):
        alias = modules[at].aliases.get(name)
        if name == "crate":
            at = ()
        elif name == "super":
            at = at[:-1]
        elif (*at, name) in modules:
            at = (*at, name)
        elif alias and alias[0] != name:
            return defining_file(modules, at, alias + target[index + 1 :])
        elif name != "self":
            return modules[at].file if index and not alias else None
    return modules[at].file


def circles(root: Path) -> Iterator[list[Path]]:
    """Circles of imports in the crate at `root`. Each is reported once, and then cut."""
    modules = read_modules(root)
    imports = {
        module.file: {
            file for target in module.used if (file := defining_file(modules, path, target)) not in (None, module.file)
        }
        for path, module in modules.items()
    }
    while True:
        try:
            TopologicalSorter(imports).prepare()
            return
        except CycleError as error:
            circle: list[Path] = error.args[1][::-1]
            imports[circle[0]].remove(circle[1])
            yield circle


def main() -> None:
    crates = [Path(folder) for folder in sys.argv[1:]] or sorted(Path("crates").iterdir())
    roots = [root for crate in crates for name in ("lib", "main") if (root := crate / f"src/{name}.rs").exists()]
    found = [(root.parent, circle) for root in roots for circle in circles(root)]
    for folder, circle in found:
        print(f"{folder}: " + " -> ".join(str(file.relative_to(folder)) for file in circle))
    if found or not roots:
        sys.exit(f"{len(found)} circles of imports in {len(roots)} crates")


if __name__ == "__main__":
    main()
