"""A run's checkpoints: what goes in them, when they are written, and what a resumed run takes from them."""

import copy
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import paddle

from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.nn import state as states
from parl_agents.nn.agent_state import AgentState
from parl_agents.nn.contract import ModelFault
from parl_agents.nn.device import kernel_fingerprint
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.evaluator import EvaluationResult
from parl_agents.runtime.multi_agent.team import POLICIES, Team, Trained, for_acting
from parl_agents.runtime.progress import Progress
from parl_agents.runtime.resume_check import ResumeCheck
from parl_agents.runtime.snapshot import snapshot_of
from parl_agents.runtime.spec import RunSpec
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.storage import checkpoint, paths, settings_file, tree
from parl_agents.storage.folder import BEST, LAST, NUMBERED, SETTINGS, RunFolder, new_folder, refuse_used
from parl_agents.types import Row, State, Stateful

SAVE_EVERY_SECONDS = 60
# A slow save, such as a large replay buffer, waits until training has taken this many times as long.
SAVE_COST_RATIO = 20
AGENT_STREAM = 6


class Checkpointer:
    """Builds or restores a run's agents and other parts, and writes its checkpoints."""

    folder: RunFolder  # a new run has none until `start`

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._saved = spec.resumed.state if spec.resumed else None
        self._parts: dict[str, Stateful] = {}
        self._agents: list[TrainedAgent] = []
        self._policy: int | None = None  # the index of the agent that is the run's policy, once it is fixed
        self._is_final = self._has_learned = False
        self._patience: Callable[[], AbstractContextManager[object]] = nullcontext
        self.before_save: Callable[[], None] = lambda: None
        self.progress = Progress()
        self.best = Row()
        self.confirmed_score: float | None = None  # of the best policy, if it solves the task
        self._evaluated_at: int | None = None
        self.stored_best: State | None = None  # a resumed run's best checkpoint, held until it starts
        self._resume_check = ResumeCheck()
        self._environment: Any = None
        if spec.resumed:
            self.folder = spec.resumed.folder
            self.progress = Progress(**spec.resumed.state["progress"])
            self.stored_best = self._read_best()
            self.best = (self.stored_best or {}).get("best", {})
            self._evaluated_at = self.progress.reports if self.best else None
        elif spec.stalled:
            before = spec.stalled.progress
            self.folder = spec.stalled.folder
            self.progress = replace(before, stalled=False, inherited_steps=before.steps)
            self.best = (self._read_best() or {}).get("best", {})

    @property
    def trained(self) -> Trained:
        """The run's policy: the agent that was built last before the actor, or all those of a team."""
        if not self._agents:
            raise InputError("an algorithm's train must begin with agent = run.build_agent(encoder)")
        if self._agents[0].encoder.agents:
            return Team(self._agents)
        return self._agents[-1 if self._policy is None else self._policy]

    @property
    def is_evaluated(self) -> bool:
        """Whether the agent has been evaluated since its last update, and so compared with the best."""
        return self._evaluated_at == self.progress.reports

    @property
    def best_algorithm(self) -> str:
        """The algorithm of the best policy, which may be an earlier one that stalled."""
        if self.progress.inherited_steps and self.best:
            return str(checkpoint.read_header(self.folder.location / BEST)["algo"])
        return str(self._spec.header["algo"])

    def build_agent(self, encoder: Encoder) -> TrainedAgent:
        spec = self._spec
        number = len(self._agents)
        saved = self._saved_agents()[number] if number < len(self._saved_agents()) else None
        if saved:
            if spec.task:
                Encoder.from_state_dict(saved["encoder"]).check_fits(spec.task)
            encoder.load_state_dict(saved["encoder"])
        paddle.seed(spec.config.seed + number)
        with warnings.catch_warnings():
            if not saved:
                warnings.simplefilter("error", ModelFault)
            agent = (spec.start_agent or spec.build_agent)(encoder)
        if number:  # otherwise every agent would draw the same random numbers
            agent.rng = np.random.default_rng([spec.config.seed, AGENT_STREAM, number])
        if saved:
            self._restore(agent, saved["agent"])
        task = getattr(spec.config, "task", None) if encoder.tasks else None
        self._agents.append(TrainedAgent(agent, encoder, spec.header).with_task(task))
        return self._agents[-1]

    def settle_policy(self) -> Trained:
        if self._policy is None:
            self._policy = len(self._agents) - 1
        return self.trained

    def snapshot(self) -> Trained:
        return snapshot_of(copy.deepcopy(self.trained.state_dict()), self._spec)

    def best_policy(self) -> Trained:
        return snapshot_of(checkpoint.read(self.folder.location / BEST), self._spec)

    def note_environment(self, environment: Any, check: ResumeCheck) -> None:
        """Record the environment's identity, and the result of the resume check."""
        self._environment = environment
        self._resume_check = check
        if check.result:
            kept = {name: value for name, value in self.best.items() if not name.startswith("eval_")}
            self.best = kept | check.result.scores
            self.confirmed_score = check.result.confirmed_score
            self.progress.solved &= check.result.solved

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
            if not (is_experience and self._resume_check.has_changed):
                part.load_state_dict(state)

    def start(self, patience: Callable[[], AbstractContextManager[object]]) -> None:
        """Check that everything can be saved, then claim the folder. `patience` surrounds each slow write."""
        spec = self._spec
        self._patience = patience
        self.settle_policy()
        self._refuse_unsaveable()
        if self._saved and len(self._saved_agents()) != len(self._agents):
            raise InputError(
                f"this algorithm builds {len(self._agents)} agents, and the run saved "
                f"{len(self._saved_agents())}; resume with the code that began it"
            )
        if self._saved and self._saved["parts"]:
            left = ", ".join(self._saved["parts"])
            raise InputError(
                f"this algorithm no longer keeps {left}, which the run saved; resume with the code that "
                "began it"
            )
        if spec.stalled:
            self.save_last()
        elif not spec.resumed:
            # This raises for a part that cannot be stored, before a folder is made.
            tree.pack({"parts": {name: part.state_dict() for name, part in self._parts.items()}}, "", {})
            path = spec.output or new_folder(f"{spec.config.env or 'demos'}-{spec.header['algo']}")
            path.mkdir(parents=True, exist_ok=True)
            self.folder = RunFolder(path)
            spec.hold.callback(self.folder.close)
            refuse_used(path)
            self.save_last()  # before any other file, so that a folder with files can always be resumed

    def save_resume_check(self) -> None:
        """Save the result of the resume check.

        The best policy is written last. If the run is killed before that, the next resume detects a changed
        environment again.
        """
        if self._resume_check.has_changed:
            for name in [BEST, LAST] if self.stored_best else [LAST]:
                self.folder.set_aside(name, "earlier", copy=True)
        self.save_last()
        if self.stored_best and (result := self._resume_check.result):
            self._write(BEST, self.stored_best | {"best": self.best, "reference": result.reference})
        self.stored_best = None

    def note_update(self) -> None:
        """Check again after the first update, as learning may create state that cannot be saved."""
        if not self._has_learned:
            self._has_learned = True
            self._refuse_unsaveable()

    def save_if_due(self, soon: bool) -> None:
        waited = time.monotonic() - self._saved_at
        if (soon or waited > SAVE_EVERY_SECONDS) and waited > SAVE_COST_RATIO * self._save_cost:
            self.save_last()

    def save_last(self, final: bool = False, stopped: bool = False) -> None:
        """Write the last checkpoint. After a `final` save, later calls do nothing.

        `stopped` records that a signal or a callback ended the run, rather than a crash.
        """
        if self._is_final:
            return
        began = time.monotonic()
        self._is_final = final
        self.before_save()
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        more: State = {
            "progress": asdict(self.progress),
            "parts": parts,
            "kernel": kernel_fingerprint(),
            "environment": self._environment,
            "stopped": stopped,
        }
        if paths.hide_paths(self._spec.header["config"]) != self._spec.header["config"]:
            more["folder"] = str(self.folder.location)  # to find the settings' files if the run is moved
        if len(self._agents) > 1 and not isinstance(self.trained, Team):
            more["agents"] = [
                None
                if each is self.trained
                else {"encoder": each.encoder.state_dict(), "agent": each.agent.state_dict()}
                for each in self._agents
            ]
        self._write(LAST, self.checked_state() | more)
        self._saved_at = time.monotonic()
        self._save_cost = self._saved_at - began

    def save_after_failure(self) -> None:
        """Save now. The weights are sound, and an earlier checkpoint would lead to the same failure."""
        self._is_final = False
        with suppress(InputError, OSError):  # the failure is what the user needs to see
            self.save_last(final=True)

    def keep_numbered(self, before: int, now: int) -> None:
        """With --save-every, save a numbered copy of the policy whenever the run passes a multiple of it."""
        config = self._spec.config
        if config.save_every and now // config.save_every > before // config.save_every:
            name = f"{NUMBERED}/{config.unit}-{now:09d}.safetensors"
            self._write(name, for_acting(self.checked_state()))

    def write_settings(self) -> None:
        """Write the settings file. One that was edited, or that another version wrote, is set aside first."""
        before = self._spec.stalled.header if self._spec.stalled else self._saved
        headers = filter(None, [self._spec.header, before])
        texts = [settings_file.as_text(header, self._spec.actors).encode() for header in headers]
        self.folder.write_keeping_edits(SETTINGS, *texts)

    def is_highest(self, result: EvaluationResult) -> bool:
        return _objective(result.scores) >= _objective(self.best)

    def note_evaluation(self, state: State, result: EvaluationResult, is_best: bool) -> None:
        self._evaluated_at = self.progress.reports
        if is_best:
            self.best = {**result.scores, "episodes": self.progress.episodes, "steps": self.progress.steps}
            self.confirmed_score = result.confirmed_score
            self._write(BEST, {**state, "best": self.best, "reference": result.reference})

    def checked_state(self) -> State:
        self._refuse_unsaveable()
        if not all(states.is_finite(AgentState(each.agent)) for each in self._agents):
            raise self.diverged("the weights or their gradients became NaN or infinite")
        return self.trained.state_dict()

    def diverged(self, what: str) -> InputError:
        return InputError(
            f"{what} after {self.progress.steps:,} steps. The last good checkpoint stays in "
            f"{self.folder.path}. Try a smaller --lr, or bring the observations and rewards nearer to unit "
            "scale"
        )

    def _saved_agents(self) -> list[State]:
        """Return the saved agents' states, in the order in which they were built.

        In the list "agents", None stands for the run's policy, whose state is at the checkpoint's top level.
        """
        saved = self._saved
        if not saved:
            return []
        return [each or saved for each in saved.get(POLICIES) or saved.get("agents", [None])]

    def _refuse_unsaveable(self) -> None:
        if found := [item for each in self._agents for item in each.agent.unsaveable()]:
            raise InputError(
                f"a checkpoint cannot bring back {'; '.join(found)}. Create it in __init__, and give it "
                "state_dict and load_state_dict; or, if it holds no state, name it in its owner's class: "
                'unsaved = ("NAME",)'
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


def _objective(scores: Row) -> float:
    return scores["eval_mean"] if "eval_mean" in scores else -scores.get("val_loss", 0.0)
