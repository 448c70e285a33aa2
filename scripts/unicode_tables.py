"""Writes src/ops/text/unicode_tables.h from the Unicode Character Database.

    python scripts/unicode_tables.py /usr/share/unicode > src/ops/text/unicode_tables.h

The folder holds UnicodeData.txt and Scripts.txt, as Debian's unicode-data package installs them.
"""

import argparse
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

CODE_POINTS = 0x110000


def rows(file: Path) -> Iterator[list[str]]:
    for line in file.read_text(encoding="utf-8").splitlines():
        if content := line.partition("#")[0].strip():
            yield [field.strip() for field in content.split(";")]


def array(declaration: str, items: Iterable[str]) -> str:
    indent = " " * 4
    body = textwrap.fill(", ".join(items), 100, initial_indent=indent, subsequent_indent=indent)
    return f"static const {declaration} = {{\n{body}\n}};\n"


def property_tables(name: str, values: list[str]) -> str:
    """The sorted names, of which "" is none, and where each run of one value starts."""
    names = sorted(set(values))
    starts = [c for c in range(CODE_POINTS) if c == 0 or values[c] != values[c - 1]]
    width = max(map(len, names)) + 1
    return array(f"char {name}_names[][{width}]", (f'"{n}"' for n in names)) + array(
        f"uint32_t {name}_runs[]", (f"0x{c:X}{names.index(values[c]):02X}" for c in starts)
    )


def case_table(name: str, mapping: dict[int, int]) -> str:
    """Evenly spaced code points that all move by the same distance."""
    runs: list[tuple[int, int, int, int]] = []
    for code, mapped in sorted(mapping.items()):
        if runs:
            first, last, step, shift = runs[-1]
            if shift == mapped - code and code - last in ((1, 2) if first == last else (step,)):
                runs[-1] = (first, code, code - last, shift)
                continue
        runs.append((code, code, 1, mapped - code))
    items = (f"{{0x{first:X},{last - first},{step},{shift}}}" for first, last, step, shift in runs)
    return array(f"case_run {name}_runs[]", items)


def header(folder: Path) -> str:
    categories, scripts = [""] * CODE_POINTS, [""] * CODE_POINTS
    upper, lower, previous = {}, {}, 0
    for row in rows(folder / "UnicodeData.txt"):
        code = int(row[0], 16)
        first = previous if row[1].endswith("Last>") else code
        categories[first : code + 1] = [row[2]] * (code + 1 - first)
        if row[12]:
            upper[code] = int(row[12], 16)
        if row[13]:
            lower[code] = int(row[13], 16)
        previous = code
    for span, script in rows(folder / "Scripts.txt"):
        ends = [int(end, 16) for end in span.split("..")]
        scripts[ends[0] : ends[-1] + 1] = [script] * (ends[-1] + 1 - ends[0])
    title = (folder / "Scripts.txt").read_text(encoding="utf-8").splitlines()[0]
    version = title.removeprefix("# Scripts-").removesuffix(".txt")
    return (
        "/* Written by scripts/unicode_tables.py, for unicode.c alone, from the Unicode Character\n"
        f" * Database {version} (copyright Unicode, Inc.; https://www.unicode.org/license.txt)."
        " */\n// clang-format off\n"
        + property_tables("category", categories)
        + property_tables("script", scripts)
        + case_table("upper", upper)
        + case_table("lower", lower)
        + "// clang-format on"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints the Unicode tables of the text operators.")
    parser.add_argument("folder", type=Path, help="the Unicode Character Database")
    print(header(parser.parse_args().folder))
