"""The manual page and the shells' completions, held to `--help`."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from command import refusal, tazza
from support import COMMAND, ROOT

COMMANDS = re.findall(r"^  (\w+) ", tazza("--help").stdout, re.MULTILINE)

# What is typed, and what a tab makes of it, in a folder with net.onnx, nets/ and x.npy.
TABS = {
    "tazza insp": "tazza inspect",
    "tazza help tr": "tazza help train",
    "tazza --vers": "tazza --version",
    "tazza inspect net.o": "tazza inspect net.onnx",
    "tazza inspect net.onnx --ht": "tazza inspect net.onnx --html",
    "tazza check --ht": "tazza check --ht",
    "tazza check ne": "tazza check nets/",
    "tazza run net.onnx -o ne": "tazza run net.onnx -o nets/",
    "tazza run net.onnx input=x.": "tazza run net.onnx input=x.npy",
    "tazza run net.onnx --top x.": "tazza run net.onnx --top x.",
    "tazza train --optimizer s": "tazza train --optimizer sgd",
    "tazza train --schedule=cos": "tazza train --schedule=cosine",
    "tazza train --data x.": "tazza train --data x.npy",
    "tazza completion z": "tazza completion zsh",
}
# Each has Ctrl-T show the line and clear it.
INTERACTIVE = {
    "bash": (
        ["--norc", "--noprofile"],
        """eval "$(tazza completion bash)"; """
        """bind -x '"\\C-t": printf "<%s>" "$READLINE_LINE"; READLINE_LINE='""",
    ),
    "zsh": (
        ["-f"],
        """autoload compinit; compinit -uD; eval "$(tazza completion zsh)"; bindkey -e; """
        """show() { printf "<%s>" "$BUFFER"; BUFFER= }; zle -N show; bindkey '^T' show""",
    ),
}


def flags_of(command):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", tazza(command, "--help").stdout, re.M))


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.fixture
def desk(tmp_path):
    """The keywords of a process that finds the command, among a few files."""
    (tmp_path / "nets").mkdir()
    for name in "net.onnx", "x.npy":
        (tmp_path / name).touch()
    path = f"{COMMAND.parent}:{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": {"PATH": path, "HOME": str(tmp_path / "nets"), "TERM": "dumb"}}


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_tabs_at_a_terminal(shell, desk):
    arguments, setup = INTERACTIVE[shell]
    command = ["setsid", "--ctty", need(shell), *arguments, "-i"]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, **desk)

    def answer(keys, pattern):
        os.write(ours, keys.encode())
        seen = ""
        while not (found := re.search(pattern, seen)):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096).decode()
        return found[1].rstrip(" =")

    try:
        answer(f"{setup}; PS1=ready$((6 * 7))\n", "(ready42)")
        assert {line: answer(f"{line}\t\x14", "<(tazza.*)>") for line in TABS} == TABS
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_fish(desk):
    lines = [*TABS, *(f"tazza {command} --" for command in COMMANDS)]
    script = "tazza completion fish | source; for line in $argv; complete -C $line; echo .; end"
    output = subprocess.check_output([need("fish"), "-Nc", script, *lines], text=True, **desk)
    offers = [re.findall(r"^[^\t\n]+", part, re.M) for part in re.split(r"(?m)^\.\n", output)]
    for (typed, completed), words in zip(TABS.items(), offers, strict=False):
        close = [word for word in words if word.startswith(typed.split()[-1])]
        assert close == ([completed.split()[-1]] if completed != typed else []), typed
    assert list(map(set, offers[len(TABS) : -1])) == list(map(flags_of, COMMANDS))


def test_bash_offers_every_flag(desk):
    for command in COMMANDS:
        script = (
            f'eval "$(tazza completion bash)"; COMP_WORDS=(tazza {command} --) COMP_CWORD=2; '
            '_tazza; echo "${COMPREPLY[@]}"'
        )
        offered = subprocess.check_output(["bash", "-c", script], text=True, **desk)
        assert set(offered.split()) == flags_of(command)


def test_an_unknown_shell():
    assert "takes bash, zsh or fish" in refusal("completion", "csh", status=2)


def test_the_manual_page_has_all_of_the_help():
    command = [need("groff"), "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=200n"]
    done = subprocess.run(command, input=tazza("man").stdout, text=True, capture_output=True)
    assert not done.stderr
    page = " ".join(done.stdout.split())
    for name in COMMANDS:
        for line in tazza(name, "--help").stdout.splitlines():
            assert " ".join(re.sub("^(Usage|Flags):", "", line).split()) in page


def test_the_manual_names_every_flag():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    named = set(re.findall(r"--[\w-]+", manual))
    assert {flag for command in COMMANDS for flag in flags_of(command)} - named == set()
