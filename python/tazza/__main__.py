"""The `tazza` command of a wheel: a native program, kept in the package beside the library."""

import os
import signal
import sys


def main() -> None:
    command = os.path.join(os.path.dirname(__file__), "native", "tazza")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command, ["tazza", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"tazza: cannot start {command}: {error.strerror}")


if __name__ == "__main__":
    main()
