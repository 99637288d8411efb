"""The `levelset` command."""

import signal
import sys

from . import _internal


def main() -> int:
    """Runs the program, and returns its exit status."""
    # Python's own handler would raise KeyboardInterrupt once the program has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _internal.main(["levelset", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
