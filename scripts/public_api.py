"""Lists all that users may rely on: public_api.py BUILD_FOLDER OUTPUT_FOLDER.

`make api` rewrites tests/api with it, and a test holds each build to those lists.
"""

import ast
import dis
import enum
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]
HEADERS = sorted((ROOT / "include/tazza").glob("*.h"))


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def symbols(build: Path) -> Iterator[str]:
    yield from sorted(output("nm", "-Dj", "--defined-only", build / "libtazza.so").split())


# ---- C ----


def declarations(text: str, separator: str = ";") -> Iterator[str]:
    """Splits where no bracket is open."""
    depth = start = 0
    for at, character in enumerate(text + separator):
        depth += (character in "({") - (character in ")}")
        if character == separator and not depth:
            if part := " ".join(text[start:at].split()):
                yield part.replace("( ", "(")
            start = at + 1


def enumerators(name: str, body: str) -> Iterator[str]:
    for item in declarations(body, ","):
        yield f"enum {name}: {item.split()[0]} = `{item.split()[0]}`"


def fields(name: str, body: str) -> Iterator[str]:
    yield f"struct {name}: `sizeof({name})` bytes"
    for field in declarations(body):
        first = next(declarations(field, ","))
        member = re.search(r"\(\*(\w+)\)|(\w+)(\[\d+\])?$", first)
        assert member, field
        yield f"struct {name}: at `offsetof({name}, {member[1] or member[2]})`: {field}"


def header_lines(header: Path) -> Iterator[str]:
    """What stands between backquotes is for the compiler to work out."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(), flags=re.DOTALL)
    for name, value in re.findall(r"#define (\w+) (.+)", text):
        yield f"#define {name}" + ("" if name in ("TAZZA_API", "TAZZA_VERSION") else f" {value}")
    text = re.sub(r"#ifdef __cplusplus.*?#endif|#[^\n]*", "", text, flags=re.DOTALL)
    text = re.sub(r"(static inline .*?) {\n.*?\n}", r"\1;", text, flags=re.DOTALL)
    for declaration in declarations(text.replace("TAZZA_API", "")):
        if match := re.fullmatch(r"(?:typedef )?(enum|struct) (\w+) {(.*)}.*", declaration):
            yield from (enumerators if match[1] == "enum" else fields)(match[2], match[3])
        else:
            yield declaration


def c_api() -> Iterator[str]:
    text = "\n".join(f"{h.name}: {line}".strip() for h in HEADERS for line in header_lines(h))
    source = "".join(f'#include "{header}"\n' for header in HEADERS)
    prints = (f'printf("%ld\\n", (long){number});' for number in re.findall("`(.*?)`", text))
    source += f"#include <stdio.h>\nint main(void) {{ {' '.join(prints)} }}\n"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-xc", "-"], input=source.encode(), cwd=folder, check=True)
        numbers = iter(output(Path(folder, "a.out")).split())
    yield from re.sub("`.*?`", lambda _: next(numbers), text).splitlines()


# ---- Python ----


def is_ours(thing: object) -> bool:
    """What protobuf generates differs between its versions."""
    module = str(getattr(thing, "__module__", ""))
    return module.split(".")[0] == "tazza" and not module.endswith("_pb2")


def arguments(function: Callable[..., object]) -> str:
    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, int | float | str | tuple):
            default = None if default is None else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(parameter) for parameter in parameters]))


def members(cls: type) -> dict[str, object]:
    """Those that Tazza's own source gives it, and the attributes that its __init__ sets."""
    found: dict[str, object] = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        if inspect.isfunction(init := vars(base).get("__init__")):
            stores = (i.argval for i in dis.get_instructions(init) if i.opname == "STORE_ATTR")
            found |= dict.fromkeys(stores)
        found |= dict.fromkeys(inspect.get_annotations(base))
        for name, member in vars(base).items():
            member = getattr(member, "__func__", member)
            is_written = inspect.isfunction(member) and os.path.isfile(member.__code__.co_filename)
            if not name.startswith("__") or (is_written and is_ours(member)):
                found[name] = member
    unlisted = r"_(?!_.*__$)|__(annotate|init_subclass|repr)"
    return {name: member for name, member in found.items() if not re.match(unlisted, name)}


def describe(name: str, thing: object, seen: dict[type, str]) -> Iterator[str]:
    if not is_ours(thing) or not (inspect.isclass(thing) or inspect.isfunction(thing)):
        yield name
    elif not inspect.isclass(thing):
        yield name + arguments(thing)
    elif seen.setdefault(thing, name) != name:
        yield f"{name} is {seen[thing]}"
    elif issubclass(thing, enum.Enum):
        yield from (f"{name}.{item.name} = {item.value}" for item in thing)
    else:
        bases = [base.__name__ for base in thing.__bases__ if not base.__name__.startswith("_")]
        yield f"{name}: class({', '.join(bases)})"
        for member, value in sorted(members(thing).items()):
            yield from describe(f"{name}.{member}", value, seen)


def public_modules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if re.fullmatch(r"[a-z]\w*", found.name):
            yield from public_modules(importlib.import_module(f"{module.__name__}.{found.name}"))


def public_names(module: ModuleType) -> list[str]:
    """Its __all__; or else all that it has, but for imports that are not written `X as X`."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    nodes = ast.walk(ast.parse(inspect.getsource(module)))
    aliases = (node for node in nodes if isinstance(node, ast.alias))
    imported = {(a.asname or a.name).split(".")[0] for a in aliases if a.asname != a.name}
    names = (name for name in dir(module) if not name.startswith("_") and name not in imported)
    return [name for name in names if f"{module.__name__}.{name}" not in sys.modules]


def python_api() -> Iterator[str]:
    seen: dict[type, str] = {}
    for module in public_modules(importlib.import_module("tazza")):
        for name in sorted(public_names(module)):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name), seen)


# ---- The command ----


def command(build: Path) -> Iterator[str]:
    for name in re.findall(r"(?m)^  (\w+)  ", output(build / "tazza", "--help")):
        manual = output(build / "tazza", name, "--help")
        yield f"tazza {name}"
        for flag in sorted(re.findall(r"(?m)^  ((?:-\w, )?--\S+(?: \S+)?)", manual)):
            yield f"tazza {name} {flag}"


def main(build: Path, folder: Path) -> None:
    sys.path.insert(0, str(build / "python"))
    lists = {
        "symbols": symbols(build),
        "c": c_api(),
        "python": python_api(),
        "command": command(build),
    }
    for name, lines in lists.items():
        (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
