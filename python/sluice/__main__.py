"""`python -m sluice` runs the command line, also where its folder is not on the `PATH`."""

import os
import sys

from sluice._binary import find_binary

if __name__ == "__main__":
    os.execv(find_binary(), ["sluice", *sys.argv[1:]])
