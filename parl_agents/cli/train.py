"""parl-agents train."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import parl_agents
from parl_agents.cli.flags import add_choices, add_settings
from parl_agents.cli.shell import Shell
from parl_agents.reporting.drawing_process import drawing_process
from parl_agents.runtime.result import Interrupted, TrainResult, command_line


def main(words: Sequence[str], own_process: bool = True) -> int:
    with TrainCommand(words, own_process) as command:
        options = command.options()
        command.report(parl_agents.train(**options))
    return command.status


class TrainCommand(Shell):
    """Parses the flags of `train`, and prints the summary of its result."""

    def __init__(self, words: Sequence[str], own_process: bool = True) -> None:
        super().__init__("train", words, own_process)
        self._is_own_process = own_process

    def options(self) -> dict[str, Any]:
        """The flags that were given, as keywords of `train`."""
        _add_arguments(self.parser)
        add_settings(self.parser, self.words)
        options = {name: value for name, value in vars(self.parse()).items() if name != "json"}
        if self._is_own_process:
            self._stack.enter_context(drawing_process())
        return options

    def report(self, result: TrainResult) -> None:
        if "--json" in self.words:
            listed = {each.name: getattr(result, each.name) for each in fields(result) if each.repr}
            self.show(json.dumps(listed | {"interrupted": bool(self.status)}, default=str))
        else:
            self.show(f"Stopped and saved in {result.output}" if self.status else _summary(result))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        if not isinstance(error, Interrupted):
            return super().__exit__(kind, error, traceback)
        self.status = 128 + error.signal
        self.report(error.result)
        super().__exit__(None, None, None)
        return True


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)
    add = parser.add_argument
    add("--output", metavar="DIR", help="a new folder for the run (default: under models/)")
    add("--resume", metavar="DIR", help="continue the run in this folder")
    add("--ray-address", metavar="HOST:PORT", help="run the actors on this Ray cluster")
    add("--json", action="store_true", help="print the result as one JSON object")


def _summary(result: TrainResult) -> str:
    spent = f"{result.steps:,} steps"
    if result.episodes:
        spent = f"{result.episodes:,} episodes, {spent}"
    if result.score is None:
        outcome = f"Trained for {spent}"
        if result.val_loss is not None:
            update = f"update {result.best_steps:,} of {result.steps:,}"
            outcome = f"Best validation loss {result.val_loss:.4g}, at {update}"
        return f"{outcome}. Saved in {result.output}"
    outcome = f"Solved {result.eval_env} with score" if result.solved else f"Score on {result.eval_env}"
    code = [pair for pair in result.own_code if pair[0] != "eval_env"]
    if result.can_render:
        next_step = f"Watch it: {command_line(['evaluate'], result.output, code, '--render')}"
    else:
        next_step = f"Evaluate it: {command_line(['evaluate'], result.output, code)}"
    return f"{outcome} {result.score:.4g} after {spent}. Saved in {result.output}. {next_step}"
