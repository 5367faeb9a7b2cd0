"""How much sooner two jobs finish a sweep than one, as whole processes in turn."""

import sys
from statistics import median

from common import measure, print_table

ROUNDS = 3
SWEEP = "sweep --algo ppo --env Acrobot-v1 --steps 60000 --no-early-stop --seeds 4 --output runs --json"


def main() -> None:
    command = [sys.executable, "-m", "parl_agents", *SWEEP.split(), "--jobs"]
    rounds = [[measure(*command, jobs).seconds for jobs in (1, 2)] for _ in range(ROUNDS)]
    one, two = map(median, zip(*rounds, strict=True))
    print_table(
        ["Seconds, 1 job", "2 jobs", "Times sooner"], [[f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]]
    )


if __name__ == "__main__":
    main()
