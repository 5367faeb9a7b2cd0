"""A run's counters. They are part of its checkpoint."""

from dataclasses import dataclass

from parl_agents.runtime.metrics import Row


@dataclass
class Progress:
    reports: int = 0
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0
    solved: bool = False
    rows: int = 0
    row_due: bool = False
    # Since the last row of the log:
    return_sum: float = 0.0
    returns: int = 0
    loss_sum: float = 0.0
    losses: int = 0

    def add(self, steps: int, returns: list[float], loss: float | None) -> None:
        self.reports += 1
        self.steps += steps
        self.episodes += len(returns)
        self.returns += len(returns)
        self.return_sum += sum(returns)
        if loss is not None:
            self.losses += 1
            self.loss_sum += loss

    def take_row(self) -> Row:
        """The totals, and the means since the last row."""
        row: Row = {"episodes": self.episodes, "steps": self.steps}
        if self.returns:
            row["train_return"] = self.return_sum / self.returns
        if self.losses:
            row["loss"] = self.loss_sum / self.losses
        self.return_sum, self.returns, self.loss_sum, self.losses, self.row_due = 0.0, 0, 0.0, 0, False
        return row
