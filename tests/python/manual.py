"""Reads the manual's pages. `python manual.py PAGE` runs one's examples, in the current folder.

They run in order, by the language of their fence:

    python    in one namespace
    c         compiled with warnings as errors, and run
    sh        by `sh -e`
    console   likewise, the lines after `$ `; the others are its output, where `...` is any text
    text      not at all: it is a formula, a diagram or a message

A block whose first line is a comment with just a file's name is saved as that file instead, for a
later block to use. A block is left out if `<!-- not run: REASON -->` stands before it.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_FENCE = re.compile(
    r"^(?:<!-- not run: (?P<reason>[^\n]+) -->\n+)?(?P<indent> *)```(?P<language>\w*)\n"
    r"(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
_FILE_NAME = re.compile(r"(?:#|/\*) ([\w-]+\.\w+)(?: \*/)?\n")
_COMPILE = (
    "cc -std=c11 -Wall -Wextra -Wno-unused-parameter -Werror example.c "
    "$(pkg-config --cflags --libs tazza) -lm -o example"
)


@dataclass
class Example:
    line: int
    language: str
    code: str
    reason: str | None

    @property
    def file_name(self):
        named = _FILE_NAME.match(self.code)
        return named and named[1]


def examples(page):
    text = page.read_text()
    return [
        Example(
            text.count("\n", 0, found.start("code")) + 1,
            found["language"],
            re.sub(f"(?m)^{found['indent']}", "", found["code"]),
            found["reason"],
        )
        for found in _FENCE.finditer(text)
    ]


def prose(page):
    """The page without its fenced blocks."""
    return _FENCE.sub("(example)", page.read_text())


def anchors(page):
    """Of its headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def _shell(script):
    return subprocess.run(
        ["sh", "-ec", script], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def _converse(transcript):
    nothing, *turns = re.split(r"^\$ ", transcript, flags=re.MULTILINE)
    assert turns and not nothing, "a console block starts with `$ `"
    for turn in turns:
        command, expected = re.split(r"(?<!\\)\n", turn, maxsplit=1)
        output = _shell(command)
        pattern = ".*".join(map(re.escape, expected.rstrip().split("...")))
        assert re.fullmatch(pattern, output.rstrip(), re.DOTALL), f"{command} printed:\n{output}"


def _run(page, example, names):
    if example.file_name:
        Path(example.file_name).write_text(example.code)
    elif example.language == "python":
        exec(compile("\n" * (example.line - 1) + example.code, page, "exec"), names)
    elif example.language == "c":
        Path("example.c").write_text(example.code)
        _shell(f"{_COMPILE} && ./example")
    elif example.language == "sh":
        _shell(example.code)
    elif example.language == "console":
        _converse(example.code)
    else:
        assert example.language == "text", f"nothing runs the language {example.language!r}"


def main(page):
    names = {"__name__": "example"}
    for example in examples(page):
        if not example.reason:
            print(f"{page.name}, line {example.line}", file=sys.stderr, flush=True)
            _run(page, example, names)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
