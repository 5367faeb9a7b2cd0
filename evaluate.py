"""The same as `parl-agents evaluate`. Run with --help for the flags."""

import sys

from parl_agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
