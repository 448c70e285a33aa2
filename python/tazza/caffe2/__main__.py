"""usage: python -m tazza.caffe2 (SCRIPT | -m MODULE) [ARGUMENT]...

Runs a program in which `caffe2.python` and `caffe2.proto` are Tazza's."""

import os
import runpy
import sys

from . import install


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    if arguments in ([], ["-m"]):
        print(__doc__, file=sys.stderr)
        return 2
    install()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif os.path.exists(arguments[0]):
        sys.argv = arguments
        sys.path[0] = os.path.dirname(os.path.realpath(arguments[0]))
        runpy.run_path(arguments[0], run_name="__main__")
    else:
        print(f"tazza.caffe2: cannot open {arguments[0]}: no such file", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
