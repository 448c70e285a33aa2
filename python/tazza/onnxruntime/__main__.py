"""usage: python -m tazza.onnxruntime (SCRIPT | -m MODULE | -c CODE) [ARGUMENT]...

Runs a program in which `import onnxruntime` gives Tazza, as it does in the program's children."""

import os
import sys

from . import _SITE


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    if not arguments:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    path = os.pathsep.join(filter(None, [_SITE, os.environ.get("PYTHONPATH")]))
    os.execve(sys.executable, [sys.executable, *arguments], os.environ | {"PYTHONPATH": path})


if __name__ == "__main__":
    main(sys.argv[1:])
