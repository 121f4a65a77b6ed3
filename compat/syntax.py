"""Writes rustdoc's types, bounds and generics as Rust source."""

from dataclasses import dataclass, field, replace

from rustdoc import FACADE, Api, Item, Json, Name

PRELUDE = {
    *("AsRef", "Box", "Clone", "Copy", "Default", "Eq", "ExactSizeIterator", "Fn", "FnMut", "FnOnce", "From"),
    *("FromIterator", "Into", "IntoIterator", "Iterator", "Option", "Ord", "PartialEq", "PartialOrd", "Result"),
    *("Send", "Sized", "String", "Sync", "ToString", "Unpin", "Vec"),
}


def public_path(name: Name) -> Name:
    """Where a program finds another crate's item, which rustdoc lists under its private module."""
    match name:
        case ("ndarray", *_):
            return (FACADE, "ndarray", name[-1])
        case ("serde_core", *_):
            return ("serde", name[1], name[-1])
        case (_, "sync", "atomic", _):
            return ("std", *name[1:])
        case ("core" | "alloc" | "std", *_):
            return ("std", name[1], name[-1])
    raise SystemExit(f"the public path of {'::'.join(name)} is not known")


@dataclass(frozen=True)
class Syntax:
    """Writes the parts of `item` for the file of one facade module, and collects that file's imports."""

    api: Api
    module: Name
    item: Item
    imports: set[str] = field(default_factory=set)
    self_type: str = "Self"
    # What to write for an elided lifetime.
    elided: str | None = None

    def of(self, item: Item) -> "Syntax":
        return replace(self, item=item)

    def name(self, name: Name) -> str:
        if export := self.api.exported.get(name):
            if export.module == self.module:
                return export.name
            self.imports.add(f"{FACADE}::{export.module[0]}")
            return "::".join((*export.module, export.name))
        path = public_path(name)
        if path[1] == "io" or path[-1] == "Error":
            return "::".join(path)
        if path[-1] not in PRELUDE:
            self.imports.add("::".join(path))
        return path[-1]

    def lifetime(self, lifetime: str | None) -> str:
        return (self.elided if lifetime in (None, "'_") else None) or lifetime or ""

    def path(self, path: Json, constraints: tuple[str, ...] = ()) -> str:
        name, arguments = self.name(self.item.resolve(path["id"])), path["args"] or {}
        if call := arguments.get("parenthesized"):
            # Lifetimes that are elided in `Fn(..)` belong to it.
            inner = replace(self, elided=None)
            return f"{name}({', '.join(map(inner.type, call['inputs']))}){inner.output(call['output'])}"
        angled = arguments.get("angle_bracketed", {"args": [], "constraints": []})
        parts = [
            self.type(part["type"]) if "type" in part else self.lifetime(part["lifetime"]) for part in angled["args"]
        ]
        for part in angled["constraints"]:
            binding = part["binding"]
            if "equality" in binding:
                parts.append(f"{part['name']} = {self.type(binding['equality']['type'])}")
            else:
                parts.append(bounded(part["name"], self.bounds(binding["constraint"])))
        return name + angle([*parts, *constraints])

    def type(self, node: Json) -> str:
        [(kind, body)] = node.items()
        match kind:
            case "primitive":
                return str(body)
            case "generic":
                return self.self_type if body == "Self" else str(body)
            case "resolved_path":
                return self.path(body)
            case "tuple":
                return tuple_of([self.type(part) for part in body], is_always_tuple=True)
            case "slice":
                return f"[{self.type(body)}]"
            case "array":
                return f"[{self.type(body['type'])}; {body['len']}]"
            case "borrowed_ref":
                target = self.type(body["type"])
                target = f"({target})" if target.startswith(("dyn ", "impl ")) and " + " in target else target
                return f"&{self.lifetime(body['lifetime'])} {'mut ' * body['is_mutable']}{target}"
            case "impl_trait":
                return f"impl {self.bounds(body)}"
            case "dyn_trait":
                traits = [self.path(part["trait"]) for part in body["traits"]]
                return "dyn " + " + ".join(traits + ([self.lifetime(body["lifetime"])] if body["lifetime"] else []))
            case "qualified_path":
                owner = self.type(body["self_type"])
                owner = owner if owner.isidentifier() else f"<{owner} as {self.path(body['trait'])}>"
                return f"{owner}::{body['name']}"
        raise SystemExit(f"{self.item.name}: a type of the kind {kind} is not supported")

    def output(self, node: Json) -> str:
        return f" -> {self.type(node)}" if node else ""

    def bounds(self, bounds: list[Json]) -> str:
        parts = []
        for bound in bounds:
            if "outlives" in bound:
                parts.append(self.lifetime(bound["outlives"]))
            elif "use" in bound:
                parts.append(f"use<{', '.join(next(iter(part.values())) for part in bound['use'])}>")
            else:
                trait = bound["trait_bound"]
                binder = angle([parameter["name"] for parameter in trait["generic_params"]])
                prefix = f"for{binder} " if binder else "?" if trait["modifier"] == "maybe" else ""
                parts.append(prefix + self.path(trait["trait"]))
        return " + ".join(parts)

    def generics(self, generics: Json) -> "Generics":
        lifetimes, types, predicates = [], [], []
        for parameter in generics["params"]:
            [(kind, body)] = parameter["kind"].items()
            if kind == "lifetime":
                lifetimes.append(bounded(parameter["name"], " + ".join(body["outlives"])))
            elif kind == "const":
                types.append(f"const {parameter['name']}: {self.type(body['type'])}")
            elif not body["is_synthetic"]:
                types.append(bounded(parameter["name"], self.bounds(body["bounds"])))
        for predicate in generics["where_predicates"]:
            bound = predicate["bound_predicate"]
            predicates.append(bounded(self.type(bound["type"]), self.bounds(bound["bounds"])))
        return Generics(tuple(lifetimes), tuple(types), tuple(predicates))


@dataclass(frozen=True)
class Generics:
    """The parameters and the `where` clause of an item."""

    lifetimes: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    predicates: tuple[str, ...] = ()

    def __add__(self, other: "Generics") -> "Generics":
        return Generics(self.lifetimes + other.lifetimes, self.types + other.types, self.predicates + other.predicates)

    @property
    def parameters(self) -> str:
        return angle([*self.lifetimes, *self.types])

    @property
    def where(self) -> str:
        return f" where {', '.join(self.predicates)}" if self.predicates else ""

    def function(self, name: str, inputs: str, output: str, body: str) -> str:
        return f"fn {name}{self.parameters}({inputs}){output}{self.where} {{ {body} }}"


def names(parameters: tuple[str, ...]) -> list[str]:
    return [parameter.removeprefix("const ").split(":")[0] for parameter in parameters]


def angle(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""


def bounded(name: str, bounds: str) -> str:
    return f"{name}: {bounds}" if bounds else name


def tuple_of(parts: list[str], is_always_tuple: bool = False) -> str:
    if len(parts) == 1:
        return f"({parts[0]},)" if is_always_tuple else parts[0]
    return f"({', '.join(parts)})"
