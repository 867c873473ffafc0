"""`python push_to_hub.py ...` is `intentspace push ...`."""

import sys

from intentspace.cli import main

main(["push", *sys.argv[1:]])
