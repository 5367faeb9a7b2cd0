"""The same as `parl-agents evaluate`. Run with --help for the flags."""

import sys

from parl_agents.cli.evaluate import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
