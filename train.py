"""The same as `parl-agents train`. Run with --help for the flags.

By default it ends up in the loop of parl_agents/algorithms/policy_gradient/train.py.
"""

import sys

from parl_agents.cli.train import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
