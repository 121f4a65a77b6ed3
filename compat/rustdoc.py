"""Reads a release's public API from rustdoc's JSON, following the facade's re-exports into the inner crates."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = Any
Name = tuple[str, ...]

FORMAT_VERSION = 57
FACADE = "diptych"


@dataclass(frozen=True)
class Item:
    """One entry of a crate's index. The ids inside it mean something only in that crate."""

    crate: Json
    data: Json

    @property
    def name(self) -> str:
        return str(self.data["name"])

    @property
    def kind(self) -> str:
        return str(next(iter(self.data["inner"])))

    @property
    def body(self) -> Json:
        return self.data["inner"][self.kind]

    @property
    def is_hidden(self) -> bool:
        return {"other": "#[doc(hidden)]"} in self.data["attrs"]

    @property
    def is_exhaustive(self) -> bool:
        return "non_exhaustive" not in self.data["attrs"]

    def children(self, ids: list[int | None]) -> list["Item"]:
        """The items with these ids that are public and not hidden."""
        index = self.crate["index"]
        items = [Item(self.crate, index[str(key)]) for key in ids if str(key) in index]
        return [item for item in items if not item.is_hidden]

    def resolve(self, key: int) -> Name:
        """The path at which the item with this id is defined."""
        return tuple(self.crate["paths"][str(key)]["path"])

    def mentions(self, node: Json) -> Iterator[Name]:
        """Every type and trait that a part of this item names."""
        if isinstance(node, dict) and "path" in node and "id" in node:
            yield self.resolve(node["id"])
        if isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from self.mentions(child)

    def fields(self) -> tuple[list["Item"], bool]:
        """The visible fields of a struct or a variant, and whether a program may rely on there being no others."""
        shape = self.body["kind"]
        if isinstance(shape, str):
            return [], self.is_exhaustive
        layout = next(iter(shape.values()))
        ids, is_stripped = (layout, False) if "tuple" in shape else (layout["fields"], layout["has_stripped_fields"])
        fields = self.children(ids)
        return fields, self.is_exhaustive and not is_stripped and len(fields) == len(ids)

    def impls(self) -> list["Item"]:
        """The impls for a type, without blanket impls and the auto traits that it lacks."""
        impls = self.children(self.body["impls"])
        return [impl for impl in impls if not impl.body["blanket_impl"] and not impl.body["is_negative"]]


@dataclass(frozen=True)
class Export:
    """A name in one of the facade's modules."""

    module: Name
    name: str
    definition: Name
    reexport: Item


class Api:
    """What the facade exports, and where each of those items is defined."""

    def __init__(self, folder: Path) -> None:
        crates = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob(f"{FACADE}*.json"))}
        self.definitions: dict[Name, Item] = {}
        for name, crate in crates.items():
            if crate["format_version"] != FORMAT_VERSION:
                raise SystemExit(f"{name}.json has format {crate['format_version']}, not {FORMAT_VERSION}")
            for key, summary in crate["paths"].items():
                if summary["crate_id"] == 0 and summary["kind"] != "module" and key in crate["index"]:
                    self.definitions[tuple(summary["path"])] = Item(crate, crate["index"][key])
        facade = crates[FACADE]
        self.exports = list(self._exports(Item(facade, facade["index"][str(facade["root"])]), ()))
        self.exported = {export.definition: export for export in self.exports}

    def _exports(self, module: Item, path: Name) -> Iterator[Export]:
        for item in module.children(module.body["items"]):
            if item.kind == "module":
                yield from self._exports(item, (*path, item.name))
            elif item.kind != "use":
                yield Export(path, item.name, item.resolve(item.data["id"]), item)
            elif item.body["is_glob"]:
                raise SystemExit(f"the glob re-export of {item.body['source']} is not supported")
            elif (definition := item.resolve(item.body["id"])) != ("ndarray",):
                yield Export(path, item.body["name"], definition, item)

    def unnameable(self, item: Item, node: Json) -> list[Name]:
        """The types and traits of the inner crates that `node` mentions and the facade does not export."""
        return [name for name in item.mentions(node) if name[0].startswith(FACADE) and name not in self.exported]
