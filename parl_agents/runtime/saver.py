"""A run's checkpoints: what goes in them, when they are written, and what a resumed run takes from them."""

import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import asdict
from typing import Any

from parl_agents.core import Row, State, Stateful
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.nn import state as states
from parl_agents.nn.device import kernel_fingerprint
from parl_agents.nn.holdings import Holdings
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.exactness import Exactness
from parl_agents.runtime.judge import Verdict
from parl_agents.runtime.plan import Plan
from parl_agents.runtime.progress import Progress
from parl_agents.runtime.review import Review
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.storage import checkpoint, settings_file, tree
from parl_agents.storage.folder import BEST, LAST, NUMBERED, SETTINGS, RunFolder, new_folder, refuse_used

SAVE_EVERY_SECONDS = 60
# A slow save, such as a large replay buffer, waits until training has taken this many times as long.
SAVE_COST_RATIO = 20


class Saver:
    folder: RunFolder  # of a new run, from `start` on

    def __init__(self, plan: Plan, cleanup: ExitStack) -> None:
        self._plan, self._cleanup = plan, cleanup
        self._saved = plan.resumed.state if plan.resumed else None
        self._parts: dict[str, Stateful] = {}
        self._trained: TrainedAgent | None = None
        self._exactness, self._is_final = Exactness(plan), False
        self._patience: Callable[[], AbstractContextManager[object]] = nullcontext
        self.before_save: Callable[[], None] = lambda: None
        self.progress, self.best = Progress(), Row()
        self._judged_at: int | None = None
        self.stored_best: State | None = None  # a resumed run's, until it starts
        self._review, self._environment = Review(), None
        if plan.resumed:
            self.folder, self.progress = plan.resumed.folder, Progress(**plan.resumed.state["progress"])
            self.stored_best = self._read_best()
            self.best = (self.stored_best or {}).get("best", {})
            self._judged_at = self.progress.reports if self.best else None

    @property
    def trained(self) -> TrainedAgent:
        if self._trained is None:
            raise InputError("an algorithm's train must begin with agent = run.build_agent(encoder)")
        return self._trained

    @property
    def is_judged(self) -> bool:
        """Whether the agent as it is now has had its chance to be the best."""
        return self._judged_at == self.progress.reports

    def build_agent(self, encoder: Encoder) -> BaseAgent:
        if self._saved:
            if self._plan.task:
                Encoder.from_state_dict(self._saved["encoder"]).check_fits(self._plan.task)
            encoder.load_state_dict(self._saved["encoder"])
        agent = self._plan.build_agent(encoder)
        self._trained = TrainedAgent(agent, encoder, self._plan.header)
        if self._saved:
            self._restore(agent, self._saved["agent"])
        return agent

    def meet(self, environment: Any, review: Review) -> None:
        """Note the environment's identity, and what a resumed run has found out about it."""
        self._environment, self._review = environment, review
        if review.verdict:
            kept = {name: value for name, value in self.best.items() if not name.startswith("eval_")}
            self.best = kept | review.verdict.scores
            self.progress.solved &= review.verdict.solved

    def keep(self, name: str, part: Stateful, is_experience: bool) -> None:
        if not isinstance(part, Stateful):
            raise InputError(
                f"run.keep({name!r}, ...) needs state_dict and load_state_dict, and a {type(part).__name__} "
                "lacks one. Add them, or make it an attribute of the algorithm or the agent, which are "
                "saved whole"
            )
        if name in self._parts:
            raise InputError(f"the run already keeps a part named {name!r}; give each a name of its own")
        self._parts[name] = part
        if self._saved:
            if name not in self._saved["parts"]:
                raise InputError(
                    f"{self.folder.path / LAST} has no part {name!r}; resume with the code that began it"
                )
            state = self._saved["parts"].pop(name)
            if not (is_experience and self._review.has_changed):
                part.load_state_dict(state)

    def start(self, patience: Callable[[], AbstractContextManager[object]]) -> None:
        """Refuse what could not be saved, then claim the folder. `patience` surrounds each slow write."""
        plan, self._patience = self._plan, patience
        self._exactness.check_start(self.trained.agent)
        if self._saved and self._saved["parts"]:
            left = ", ".join(self._saved["parts"])
            raise InputError(
                f"this algorithm no longer keeps {left}, which the run saved; resume with the code that "
                "began it"
            )
        if not plan.resumed:
            tree.pack({"parts": {name: part.state_dict() for name, part in self._parts.items()}}, "", {})
            path = plan.output or new_folder(f"{plan.config.env or 'demos'}-{plan.header['algo']}")
            path.mkdir(parents=True, exist_ok=True)
            self.folder = RunFolder(path)
            self._cleanup.callback(self.folder.close)
            refuse_used(path)
        for name in [BEST] * bool(self.stored_best) + [LAST] if self._review.has_changed else []:
            self.folder.set_aside(name, "earlier", copy=True)
        if self.stored_best and self._review.verdict:
            self._write(BEST, self.stored_best | {"best": self.best, "witness": self._review.verdict.witness})
        self.stored_best = None

    def note_update(self) -> None:
        self._exactness.check_update(self.trained.agent)

    def save_if_due(self, soon: bool) -> None:
        waited = time.monotonic() - self._saved_at
        if (soon or waited > SAVE_EVERY_SECONDS) and waited > SAVE_COST_RATIO * self._save_cost:
            self.save_last()

    def save_last(self, final: bool = False) -> None:
        """After a `final` save, later ones do nothing."""
        if self._is_final:
            return
        began, self._is_final = time.monotonic(), final
        self.before_save()
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        more = {
            "progress": asdict(self.progress),
            "parts": parts,
            "kernel": kernel_fingerprint(),
            "environment": self._environment,
        }
        self._write(LAST, self.checked_state() | more)
        self._saved_at = time.monotonic()
        self._save_cost = self._saved_at - began
        if final:
            self._exactness.check_end(self.trained.agent)

    def keep_numbered(self, before: int, now: int) -> None:
        """With --save-every, keep the policy as it is whenever the run passes a multiple of that."""
        config = self._plan.config
        if config.save_every and now // config.save_every > before // config.save_every:
            state = self.checked_state()
            name = f"{NUMBERED}/{config.unit}-{now:09d}.safetensors"
            self._write(name, state | {"agent": states.for_acting(state["agent"])})

    def write_settings(self) -> None:
        """A file that was edited, or that other versions wrote, is set aside."""
        headers = filter(None, [self._plan.header, self._saved])
        texts = [settings_file.as_text(header, self._plan.actors).encode() for header in headers]
        self.folder.write_keeping_edits(SETTINGS, *texts)

    def offer_best(self, state: State, verdict: Verdict, outranks: bool) -> None:
        self._judged_at, scores = self.progress.reports, verdict.scores
        if not self.best or outranks or _merit(scores) >= _merit(self.best):
            self.best = {**scores, "episodes": self.progress.episodes, "steps": self.progress.steps}
            self._write(BEST, {**state, "best": self.best, "witness": verdict.witness})

    def checked_state(self) -> State:
        if not states.is_finite(Holdings(self.trained.agent)):
            raise self.diverged("the weights or their gradients became NaN or infinite")
        return self.trained.state_dict()

    def diverged(self, what: str) -> InputError:
        return InputError(
            f"{what} after {self.progress.steps:,} steps. The last good checkpoint stays in "
            f"{self.folder.path}. Try a smaller --lr, or bring the observations and rewards nearer to unit "
            "scale"
        )

    def _write(self, name: str, state: State) -> None:
        with self._patience(), self.folder.writing(name) as draft:
            checkpoint.dump(state, draft)

    def _restore(self, agent: BaseAgent, state: State) -> None:
        with warnings.catch_warnings():
            if states.OTHER in state:  # format 1 left some things out, and its runs must still resume
                warnings.simplefilter("error", states.StateMismatch)
            try:
                agent.load_state_dict(state)
            except states.StateMismatch as error:
                raise InputError(
                    f"this run cannot continue exactly. {error}. Resume with the code that began it"
                ) from None

    def _read_best(self) -> State | None:
        if not (path := self.folder.location / BEST).exists():
            return None
        try:
            state = checkpoint.read(path)
            return state if "best" in state else None
        except checkpoint.Damaged:
            kept = self.folder.set_aside(BEST, "damaged")
            warnings.warn(
                f"{BEST} is damaged, and is now {kept}; the best policy from here on replaces it",
                stacklevel=1,
            )
            return None


def _merit(scores: Row) -> float:
    return scores["eval_mean"] if "eval_mean" in scores else -scores.get("val_loss", 0.0)
