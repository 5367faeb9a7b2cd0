"""The same as `parl-agents train`. Run with --help for the flags."""

import sys

from parl_agents.cli.train import TrainCommand

if __name__ == "__main__":
    with TrainCommand(sys.argv[1:]) as command:  # turns a mistake into a message
        options = command.options()

        from parl_agents.api.training import train  # only now, so that --help needs no Paddle

        command.report(train(**options))  # by default, the loop in algorithms/policy_gradient/train.py
    sys.exit(command.status)
