"""Writes a client of one release: Rust code that compiles only while all of that release's public API is there.

README.md in this folder says how to run it, and what the client does not cover.
"""

import argparse
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rustdoc import FACADE, Api, Export, Item, Name
from syntax import Generics, Syntax, angle, bounded, names, tuple_of

# The compiler implements these, and stable Rust cannot name them.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}
HELPERS = ("any", "expect", "like", "same")


class Checks:
    """The body of the function that checks one exported item."""

    def __init__(self) -> None:
        self.statements: dict[Generics, list[str]] = defaultdict(list)
        self.bounds: dict[tuple[Generics, str], list[str]] = defaultdict(list)
        self.items: list[str] = []

    def source(self) -> str:
        lines = self.statements.pop(Generics(), [])
        for index, (generics, statements) in enumerate(self.statements.items()):
            lines.append(generics.function(numbered("members", index), "", "", "\n".join(statements)))
        for index, ((generics, subject), bounds) in enumerate(self.bounds.items()):
            output = f" -> impl {' + '.join(sorted(bounds))}"
            lines.append(generics.function(numbered("traits", index), f"value: {subject}", output, "value"))
        return "\n".join(lines + self.items)


def numbered(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else name


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def feature_gate(item: Item) -> str:
    """The item's `#[cfg(feature = ..)]`, if it has one."""
    for attribute in item.data["attrs"]:
        if isinstance(attribute, dict) and "CfgTrace" in attribute.get("other", ""):
            [feature] = re.findall(r'name: "feature", value: Some\("(\w+)"\)', attribute["other"])
            return f'#[cfg(feature = "{feature}")]\n'
    return ""


def check_function(checks: Checks, syntax: Syntax, outer: Generics, path: str) -> None:
    """Assigns a function to a pointer of its type or, if it is generic, calls it from one with the same signature."""
    function = syntax.item
    signature, own = function.body["sig"], syntax.generics(function.body["generics"])
    inputs = [(name, syntax.type(node)) for name, node in signature["inputs"]]
    output = syntax.output(signature["output"])
    # Outside an impl, the lifetime that the result takes from `&self` needs a name.
    if inputs and inputs[0][0] == "self" and inputs[0][1].startswith("& "):
        borrowed = replace(syntax, elided="'s").output(signature["output"])
        if borrowed != output and any(
            re.search("&|'", text) for text in [syntax.self_type, *dict(inputs[1:]).values()]
        ):
            inputs[0], output, own = ("self", "&'s" + inputs[0][1][1:]), borrowed, Generics(("'s",)) + own
    types = ", ".join(text for _, text in inputs)
    is_const = function.body["header"]["is_const"]
    if not (own.types or own.predicates or is_const or "impl " in types + output):
        binder = f"for{own.parameters} " if own.lifetimes else ""
        checks.statements[outer].append(f"{feature_gate(function)}let _: {binder}fn({types}){output} = {path};")
        return
    arguments = [
        name.replace("self", "this") if name.isidentifier() else f"p{at}" for at, (name, _) in enumerate(inputs)
    ]
    declared = ", ".join(f"{name}: {text}" for name, (_, text) in zip(arguments, inputs, strict=True))
    call = f"{path}{'::' * bool(own.types)}{angle(names(own.types))}({', '.join(arguments)})"
    name = f"call_{path}" if path.isidentifier() else function.name
    checks.items.append(
        feature_gate(function) + "const " * is_const + (outer + own).function(name, declared, output, call)
    )


def check_members(checks: Checks, syntax: Syntax, generics: Generics, members: list[Item]) -> None:
    """Checks the functions, constants and associated types of an inherent impl or a trait."""
    for member in members:
        path = f"{syntax.self_type.replace('<', '::<', 1)}::{member.name}"
        if member.kind == "function":
            check_function(checks, syntax.of(member), generics, path)
        elif member.kind == "assoc_const":
            checks.statements[generics].append(f"let _: {syntax.type(member.body['type'])} = {path};")
        elif member.body["bounds"]:
            checks.bounds[generics, path].append(syntax.bounds(member.body["bounds"]))


def is_unstable(impl: Item) -> bool:
    return bool(impl.body["trait"]) and impl.resolve(impl.body["trait"]["id"])[-1] in UNSTABLE_TRAITS


def implemented_trait(syntax: Syntax, impl: Item) -> str | None:
    """The trait of an impl as a bound, with its associated types, unless a program cannot name it."""
    trait = impl.body["trait"]
    if is_unstable(impl) or syntax.api.unnameable(impl, trait):
        return None
    if impl.resolve(trait["id"])[-1] == "Deserialize":
        return syntax.name(("serde_core", "de", "DeserializeOwned"))
    members = [member for member in impl.children(impl.body["items"]) if member.kind == "assoc_type"]
    members = [member for member in members if not syntax.api.unnameable(member, member.body)]
    return syntax.path(trait, tuple(f"{member.name} = {syntax.type(member.body['type'])}" for member in members))


def check_impls(checks: Checks, syntax: Syntax) -> None:
    for impl in syntax.item.impls():
        if syntax.api.unnameable(impl, impl.body["for"]) or is_unstable(impl):
            continue
        subject = replace(syntax, elided="'i").type(impl.body["for"])
        generics = Generics(("'i",) if "'i" in subject else ()) + syntax.generics(impl.body["generics"])
        generics = replace(generics, lifetimes=tuple(name for name in generics.lifetimes if name != "'de"))
        # The impl that rustdoc infers for an auto trait leaves out the type's own bounds.
        if impl.body["is_synthetic"]:
            generics = syntax.generics(syntax.item.body["generics"]) + Generics(predicates=generics.predicates)
        inner = replace(syntax, self_type=subject)
        if not impl.body["trait"]:
            check_members(checks, inner, generics, impl.children(impl.body["items"]))
        elif bound := implemented_trait(replace(inner, elided="'i"), impl):
            checks.bounds[generics, subject].append(bound)


def declared_type(syntax: Syntax, name: str) -> tuple[Generics, str]:
    generics = syntax.generics(syntax.item.body["generics"])
    return generics, name + angle(names(generics.lifetimes + generics.types))


def check_struct(checks: Checks, syntax: Syntax, name: str) -> None:
    generics, subject = declared_type(syntax, name)
    fields, is_complete = syntax.item.fields()
    lines = [f"let _: {syntax.type(field.body)} = value.{field.name};" for field in fields]
    if is_complete:
        lines.append(f"let _: {subject} = {name} {{ {', '.join(f'{field.name}: any()' for field in fields)} }};")
    if lines:
        checks.items.append(generics.function("fields", f"value: {subject}", "", " ".join(lines)))


def pattern(path: str, variant: Item, bindings: dict[str, str]) -> str:
    """Matches a variant and binds the given fields. It has `..` only where the release requires one."""
    fields, is_complete = variant.fields()
    shape = variant.body["kind"]
    if is_complete and shape == "plain":
        return path
    if is_complete and "tuple" in shape:
        return f"{path}({', '.join(bindings.get(field.name, '_') for field in fields)})"
    bound = [(field.name, bindings.get(field.name, "_")) for field in fields]
    parts = [name if name == binding else f"{name}: {binding}" for name, binding in bound]
    return f"{path} {{ {', '.join(parts + ['..'] * (not is_complete))} }}"


def check_enum(checks: Checks, syntax: Syntax, name: str) -> None:
    enum = syntax.item
    generics, subject = declared_type(syntax, name)
    variants, arms = enum.children(enum.body["variants"]), []
    for variant in variants:
        fields = [field for field in variant.fields()[0] if not syntax.api.unnameable(field, field.body)]
        bindings = {field.name: field.name if field.name.isidentifier() else f"f{field.name}" for field in fields}
        types = tuple_of([syntax.type(field.body) for field in fields])
        check = f"expect::<{types}>({tuple_of(list(bindings.values()))})," if fields else "{}"
        arms.append(f"{feature_gate(variant)}{pattern(f'{name}::{variant.name}', variant, bindings)} => {check}")
    if not enum.is_exhaustive or len(variants) < len(enum.body["variants"]):
        arms.append("_ => {}")
    elif all(variant.body["kind"] == "plain" for variant in variants):
        for index, variant in enumerate(variants):
            value = (variant.body["discriminant"] or {"value": index})["value"]
            checks.statements[generics].append(f"const {{ assert!({name}::{variant.name} as isize == {value}) }};")
    checks.statements[generics].append(f"match any::<{subject}>() {{ {' '.join(arms)} }}")


def implementation(syntax: Syntax, name: str, implementor: str, members: list[Item]) -> str:
    """Implements a trait for a type about which nothing is known but the trait's own requirements."""
    associated = [member for member in members if member.kind == "assoc_type"]
    parameters = ("T", *(bounded(f"Its{member.name}", syntax.bounds(member.body["bounds"])) for member in associated))
    supertraits = syntax.bounds(syntax.item.body["bounds"])
    lines = [f"type {member.name} = Its{member.name};" for member in associated]
    for member in members:
        if member.kind == "assoc_const":
            lines.append(f"const {member.name}: {syntax.type(member.body['type'])} = any();")
        elif member.kind == "function":
            signature = member.body["sig"]
            inputs = [
                syntax.type(node).replace("Self", "self") if argument == "self" else f"_: {syntax.type(node)}"
                for argument, node in signature["inputs"]
            ]
            generics = syntax.generics(member.body["generics"])
            lines.append(generics.function(member.name, ", ".join(inputs), syntax.output(signature["output"]), "any()"))
    subject = implementor + angle(names(parameters))
    header = f"impl{angle(list(parameters))} {name} for {subject}" + f" where Self: {supertraits}" * bool(supertraits)
    return f"struct {subject}({', '.join(names(parameters))});\n{header} {{ {' '.join(lines)} }}"


def check_trait(checks: Checks, syntax: Syntax, name: str) -> None:
    trait = syntax.item
    members, generics = trait.children(trait.body["items"]), Generics(types=(f"T: {name}",))
    check_members(checks, replace(syntax, self_type="T"), generics, members)
    if trait.body["is_dyn_compatible"] and all(member.kind == "function" for member in members):
        checks.statements[Generics()].append(f"let _: &dyn {name} = any::<&dyn {name}>();")
    # A supertrait that a program cannot name seals the trait.
    if syntax.api.unnameable(trait, trait.body["bounds"]):
        return
    if trait.body["bounds"]:
        checks.bounds[generics, "T"].append(syntax.bounds(trait.body["bounds"]))
    required = [member for member in members if not (member.body.get("has_body") or member.body.get("value"))]
    checks.items.append(implementation(syntax, name, "RequiredOnly", required))
    if len(required) < len(members):
        checks.items.append(implementation(syntax, name, "Overriding", members))


def check_export(syntax: Syntax, export: Export) -> str:
    checks, item = Checks(), syntax.item
    match item.kind:
        case "struct":
            check_struct(checks, syntax, export.name)
            check_impls(checks, syntax)
        case "enum":
            check_enum(checks, syntax, export.name)
            check_impls(checks, syntax)
        case "trait":
            check_trait(checks, syntax, export.name)
        case "function":
            check_function(checks, syntax, Generics(), export.name)
        case "constant":
            checks.statements[Generics()].append(f"let _: {syntax.type(item.body['type'])} = {export.name};")
        case "type_alias":
            generics, alias = declared_type(syntax, export.name)
            checks.statements[generics].append(
                f"same(&any::<*mut {alias}>(), &any::<*mut {syntax.type(item.body['type'])}>());"
            )
        case _:
            raise SystemExit(f"{export.name}: an item of the kind {item.kind} is not supported")
    return f"{feature_gate(export.reexport)}fn check_{snake_case(export.name)}() {{ {checks.source()} }}"


def payload_holders(api: Api) -> dict[Name, list[tuple[Export, Item, Item]]]:
    """For each type that the facade does not export but an enum holds: the enums, variants and fields that hold it."""
    holders = defaultdict(list)
    for export in api.exports:
        enum = api.definitions[export.definition]
        for variant in enum.children(enum.body["variants"]) if enum.kind == "enum" else []:
            for field in variant.fields()[0]:
                for payload in api.unnameable(field, field.body):
                    holders[payload].append((export, variant, field))
    return holders


def check_payload(syntax: Syntax, payload: Name, holders: list[tuple[Export, Item, Item]]) -> str:
    """A program cannot name such a type, but it can use a value of it: its traits, fields, methods and conversions."""
    api, item = syntax.api, syntax.item
    first, *others = [
        pattern(
            f"{syntax.name(export.definition)}::{variant.name}", variant, {field.name: "other" if at else "payload"}
        )
        for at, (export, variant, field) in enumerate(holders)
    ]
    lines = [f"let {first} = any() else {{ unreachable!() }};"]
    lines += [f"if let {other} = any() {{ same(&payload, &other); }}" for other in others]
    for field in item.fields()[0] if item.kind == "struct" else []:
        lines.append(f"let _: {syntax.type(field.body)} = like(&payload).{field.name};")
    bounds = []
    for impl in item.impls():
        target = next(impl.mentions(impl.body["for"]))
        if target == payload and impl.body["trait"]:
            bounds.append(implemented_trait(syntax, impl))
        elif target == payload:
            for method in impl.children(impl.body["items"]):
                inputs, output = method.body["sig"]["inputs"], method.body["sig"]["output"]
                if inputs and inputs[0][0] == "self":
                    arguments = ", ".join(f"any::<{syntax.type(node)}>()" for _, node in inputs[1:])
                    lines.append(f"let _: {syntax.type(output)} = like(&payload).{method.name}({arguments});")
    for export in api.exports:
        error = api.definitions[export.definition]
        for impl in error.impls() if error.kind == "enum" else []:
            if list(impl.mentions(impl.body["trait"])) == [("core", "convert", "From"), payload]:
                lines.append(f"let _ = {syntax.name(export.definition)}::from(like(&payload));")
    name = f"check_{payload[0].removeprefix(FACADE + '_')}_{snake_case(payload[-1])}"
    return f"fn {name}() -> impl {' + '.join(sorted(filter(None, bounds)))} {{ {' '.join(lines)} payload }}"


def source_file(title: str, imports: set[str], gated_imports: list[str], functions: list[str]) -> str:
    code = "\n\n".join(functions)
    imports = imports | {f"crate::{helper}" for helper in HELPERS if re.search(rf"\b{helper}(\(|::<)", code)}
    groups: dict[str, list[str]] = defaultdict(list)
    for path in sorted(imports):
        parent, name = path.rsplit("::", 1)
        groups[parent].append(name)
    uses = [f"use {parent}::{{{', '.join(members)}}};" for parent, members in groups.items()]
    return "\n".join([f"//! {title} Generated by `compat/generate.py`.\n", *uses, *gated_imports, "", code, ""])


def source_files(api: Api) -> Iterator[tuple[str, str]]:
    for module in dict.fromkeys(export.module for export in api.exports):
        path, imports, gated, functions = "::".join((FACADE, *module)), set[str](), [], []
        for export in sorted((export for export in api.exports if export.module == module), key=lambda e: e.name):
            functions.append(check_export(Syntax(api, module, api.definitions[export.definition], imports), export))
            if gate := feature_gate(export.reexport):
                gated.append(f"{gate}use {path}::{export.name};")
            else:
                imports.add(f"{path}::{export.name}")
        yield "_".join(module) or "root", source_file(f"The released API of `{path}`.", imports, gated, functions)
    imports = set()
    functions = [
        check_payload(Syntax(api, ("payloads",), api.definitions[payload], imports), payload, holders)
        for payload, holders in sorted(payload_holders(api).items())
    ]
    yield "payloads", source_file("The types that only error variants expose.", imports, [], functions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True, help="the folder of rustdoc's JSON for every crate")
    parser.add_argument("--commit", required=True, help="the release's short commit hash")
    arguments = parser.parse_args()

    folder = Path(__file__).parent / "src" / f"release_{arguments.commit}"
    folder.mkdir(exist_ok=True)
    files = dict(source_files(Api(arguments.json)))
    modules = "".join(f"mod {name};\n" for name in sorted(files))
    files["mod"] = f"//! A client of release {arguments.commit}. Generated by `compat/generate.py`.\n\n{modules}"
    for name, source in files.items():
        (folder / f"{name}.rs").write_text(source)
    subprocess.run(["rustfmt", "--edition", "2024", folder / "mod.rs"], check=True)


if __name__ == "__main__":
    main()
