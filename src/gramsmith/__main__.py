"""`python -m gramsmith`."""

import sys

from gramsmith._cli import main

if __name__ == "__main__":
    sys.exit(main())
