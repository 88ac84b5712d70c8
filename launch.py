"""`lidjax run`, from a checkout."""

import sys

from lidjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
