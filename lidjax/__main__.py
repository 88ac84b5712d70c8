import sys

from lidjax.cli import main

sys.exit(main())
