"""The same as `parl-agents train`. Run with --help for the flags."""

import sys

from parl_agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
