"""`accelerate launch train.py ...` is `intentspace train ...` on every device that accelerate is set up for."""

import sys

from intentspace.cli import main

main(["train", *sys.argv[1:]])
