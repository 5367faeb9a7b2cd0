"""Keeping a number of jobs busy, showing how far they are, and stopping them on Ctrl-C."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from parl_agents.console import ProgressBar, say
from parl_agents.study.jobs import Event, Job, log_of
from parl_agents.study.sweep_state import Entry, SweepState

POLL_SECONDS = 0.05
Launch = Callable[[dict[str, Any], Path], Job]


class Schedule:
    def __init__(self, sweep_state: SweepState, launch: Launch, jobs: int) -> None:
        self.sweep_state = sweep_state
        self._launch = launch
        self._jobs = jobs
        self._running: dict[str, Job] = {}
        self._spent: dict[str, float] = {}  # the share of its budget, for each that is running
        self._notes: set[str] = set()
        self._is_stopping = False

    def run(
        self, names: Iterable[str], total: int, should_prune: Callable[[str], bool] = lambda name: False
    ) -> None:
        """Train the named runs, skipping finished ones. The next name is drawn only when a job is free."""
        waiting = iter(names)
        self.sweep_state.save()
        with ExitStack() as cleanup:
            cleanup.callback(self.sweep_state.save)
            cleanup.callback(self._kill_all)
            cleanup.enter_context(self._handling_signals())
            bar = cleanup.enter_context(closing(ProgressBar(total, "runs", True)))
            done = 0
            while True:
                while len(self._running) < self._jobs and not self._is_stopping:
                    name = next(waiting, None)
                    if not name:
                        break
                    if self.sweep_state.is_done(name):
                        done += 1
                    else:
                        self._start(name)
                if not self._running:
                    break
                time.sleep(POLL_SECONDS)
                for name, job in list(self._running.items()):
                    if self._is_stopping:
                        job.stop()
                    for event in job.poll():
                        self._handle_event(name, event, should_prune)
                    if name not in self._running and (outcome := self._outcome(name)):
                        done += 1
                        say(f"[{done}/{total}] {name}: {outcome}")
                bar.move_to(round(done + sum(self._spent.values()), 1))
        if self._is_stopping:
            raise KeyboardInterrupt

    def _start(self, name: str) -> None:
        entry = self.sweep_state.entries[name]
        entry.result = entry.error = None
        self.sweep_state.note(name)
        self._running[name] = self._launch(entry.options, self.sweep_state.folder.path / name)

    def _handle_event(self, name: str, event: Event, should_prune: Callable[[str], bool]) -> None:
        entry = self.sweep_state.entries[name]
        if "note" in event and event["note"] not in self._notes:
            self._notes.add(event["note"])
            say(f"note: {name}: {event['note']}")
        if "spent" in event:
            self._spent[name] = min(event["spent"], 0.9)
            if event["objective"] is not None:
                _note_objective(entry, event["spent"], event["objective"])
                if not entry.is_pruned and should_prune(name):
                    entry.is_pruned = True
                    self._running[name].stop()
        entry.result = event.get("result", entry.result)
        entry.error = event.get("error", entry.error)
        if "exit" in event:
            del self._running[name]
            self._spent.pop(name, None)
            entry.is_pruned &= not entry.result
            if not (entry.result or entry.error or entry.is_pruned or self._is_stopping):
                entry.error = f"its process ended with status {event['exit']}"
            self.sweep_state.note(name)

    def _outcome(self, name: str) -> str | None:
        entry = self.sweep_state.entries[name]
        if entry.error:
            return f"failed: {entry.error}. See {log_of(self.sweep_state.folder.path / name)}"
        if not entry.result:
            return "pruned" if entry.is_pruned else None
        score, loss = entry.result["score"], entry.result["val_loss"]
        if score is not None:
            best = f"score {score:.4g}"
        elif loss is not None:
            best = f"loss {loss:.4g}"
        else:
            best = "done"
        solved = "solved, " if entry.result["solved"] else ""
        return f"{solved}{best} after {entry.result['steps']:,} steps"

    @contextmanager
    def _handling_signals(self) -> Iterator[None]:
        before = {kind: signal.signal(kind, self._stop) for kind in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for kind, handler in before.items():
                signal.signal(kind, handler)

    def _stop(self, kind: int, frame: object) -> None:
        if self._is_stopping:
            raise KeyboardInterrupt
        self._is_stopping = True

    def _kill_all(self) -> None:
        while self._running:
            self._running.popitem()[1].kill()


def _note_objective(entry: Entry, spent: float, objective: float) -> None:
    """Record the best objective so far. Only new bests and the latest point are kept.

    A resumed run may report a part of its budget again, and then replaces those points.
    """
    best = max([objective, *(earlier for at, earlier in entry.merits if at <= spent)])
    kept = [pair for pair in entry.merits if pair[0] < spent]
    if len(kept) > 1 and kept[-1][1] == kept[-2][1]:
        kept.pop()
    entry.merits = [*kept, [spent, best]]
