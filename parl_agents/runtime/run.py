"""What every training loop calls. It leaves the work to a Stopper, a Judge, a Logbook and a Saver."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import paddle

from parl_agents.core import Player, Row, Stateful
from parl_agents.data.episodes import Episodes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.probe import Sample
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.runtime.final_score import final_score
from parl_agents.runtime.judge import Judge
from parl_agents.runtime.logbook import Logbook, catch_up_curve, has_row_at
from parl_agents.runtime.plan import Plan
from parl_agents.runtime.players import build_player
from parl_agents.runtime.result import Interrupted, TrainResult
from parl_agents.runtime.review import Review, review
from parl_agents.runtime.saver import Saver
from parl_agents.runtime.stopper import Stopper
from parl_agents.runtime.survey import survey
from parl_agents.runtime.units import Units
from parl_agents.storage.own_code import own_code

Part = TypeVar("Part", bound=Stateful)


class Run:
    """A loop builds its parts through this object, then goes `while run.keep_going(): ...; run.report(loss)`.

    Nothing is written before the first `keep_going`, so a refused setting leaves no folder behind.
    """

    def __init__(self, plan: Plan, cleanup: ExitStack) -> None:
        self.config, self._plan, self._cleanup = plan.config, plan, cleanup
        self.validate: Callable[[], float] | None = None  # a loop may set it; it returns a held-out loss
        self._signals = cleanup.enter_context(ExitStack())  # the last to close, as closing can hang
        self._saver = Saver(plan, cleanup)
        self.progress = self._saver.progress
        """The run's `steps` and `episodes` so far."""
        self._stopper = Stopper(plan.config, self.progress)
        self._judge = Judge(plan.eval_task, plan.config)
        cleanup.callback(self._judge.close)
        self._logbook: Logbook | None = None  # from the first turn on
        self._player: Player | None = None
        self._units = Units(plan)
        self._encoders: list[Encoder] = []

    @property
    def has_task(self) -> bool:
        return self._plan.task is not None

    @property
    def task(self) -> Task:
        """The environment with its wrappers and arguments, for `Encoder.for_task`."""
        if self._plan.task is None:
            raise InputError(f"{self._plan.header['algo']} needs an environment; name one with --env")
        return self._plan.task

    @property
    def has_own_model(self) -> bool:
        return bool(self._plan.header["model"])

    @property
    def is_unscored(self) -> bool:
        return self._judge.task is None

    def do_not_play(self) -> None:
        """Leave the environment out of the evaluations."""
        self._judge.task = None

    @property
    def given_episodes(self) -> Episodes | None:
        """What `train` was handed as `dataset`, if that was no path."""
        return self._plan.episodes

    @property
    def stored_encoder(self) -> Encoder | None:
        """That of the checkpoint which this run resumes or starts from."""
        state = self._plan.resumed.state if self._plan.resumed else self._plan.start
        return Encoder.from_state_dict(state["encoder"]) if state else None

    @property
    def folder(self) -> Path:
        return self._saver.folder.path

    def build_agent(self, encoder: Encoder) -> Any:
        """The algorithm's agent, with seeded weights or as it was saved.

        Call it again for more agents; all are saved. The last one built before `build_actor` is the run's
        policy, which is played, evaluated and exported.
        """
        if self._logbook:
            raise InputError("build every agent before `while run.keep_going():`, so that a resume does too")
        plan = self._plan
        trained = self._saver.build_agent(encoder)
        if plan.eval_task:
            encoder.check_fits(plan.eval_task)
        sample, found = self._first_look
        if encoder not in self._encoders:
            self._encoders.append(encoder)
            if found.has_changed:
                self._units.reconsider(encoder, sample)
            elif not plan.resumed and self.config.init:
                self._units.inherit(encoder, sample)
            elif not plan.resumed:
                self._units.choose(trained, sample)
        return trained.agent

    @cached_property
    def _first_look(self) -> tuple[Sample, Review]:
        plan, saver = self._plan, self._saver
        sample, identity, rewards_differ = survey(plan)
        if rewards_differ:
            self._units.notes.append(
                "Wrappers change the reward for learning. Scores use the environment's own."
            )
        found = review(plan, identity, saver.stored_best, self._judge) if plan.resumed else Review()
        saver.meet(identity, found)
        return sample, found

    def build_actor(self, raw: bool = False) -> Player:
        """Plays the agent's `sample`, here or in Ray workers. `raw` steps are not normalised, for replay."""
        trained = self._saver.settle_policy()
        finish = self._units.finisher(trained.encoder, raw)
        self._player = build_player(self._plan, self.task, trained, raw, finish, self._cleanup)
        return self.keep("actor", self._player)

    def keep(self, name: str, part: Part, is_experience: bool = False) -> Part:
        """Put an object with `state_dict` and `load_state_dict` in the checkpoint; on resume, restore it.

        Experience, such as replay, is not restored if the environment has changed.
        """
        self._saver.keep(name, part, is_experience)
        return part

    def keep_going(self) -> bool:
        """False at the budget, once solved, after a signal, or when a callback says so."""
        if not self._logbook and not self._stopper.should_stop:
            self._start()
        # Dropout and sampling draw from Paddle's global generator, which a checkpoint cannot hold.
        paddle.seed(self.config.seed + self.progress.reports + 1)
        return not self._stopper.should_stop

    def report(self, loss: float | None, steps: int = 0) -> None:
        """End one turn of the loop. The actor counts its own steps; a loop without one passes them."""
        if not self._logbook:
            raise InputError("call run.report inside `while run.keep_going():`")
        progress, config, before = self.progress, self.config, self.progress.count(self.config.unit)
        numbers = self._saver.trained.agent.take_numbers()
        if loss is not None:
            numbers["loss"] = float(loss)
            if not math.isfinite(loss):
                raise self._saver.diverged(f"the loss became {numbers['loss']}")
            self._saver.note_update()
        progress.add(*self._player.take_tally() if self._player else (steps, []), numbers)
        self._logbook.advance(self._units.notes)

        position = progress.count(config.unit)
        progress.row_due = position // config.log_every > before // config.log_every
        evaluation_due = self._judge.is_due(before, position)
        self._saver.keep_numbered(before, position)
        if self._stopper.is_over and not evaluation_due:
            # A longer run would not evaluate here. Save first, so that a resumed one matches it.
            self._saver.save_last(final=True)
            evaluation_due = True
        if evaluation_due or progress.row_due:
            self._write_row(self._evaluate() if evaluation_due else {})
        if not self._stopper.is_over:
            self._saver.save_if_due(soon=evaluation_due)

    def finish(self) -> TrainResult:
        saver, stopper, progress = self._saver, self._stopper, self.progress
        if self._logbook:
            saver.save_last(final=True, stopped=stopper.was_asked_to_stop)
        elif not self._plan.resumed:
            raise InputError("the algorithm's train returned without a `while run.keep_going():` loop")
        elif not has_row_at(saver.folder, progress.steps):  # it broke off in its last evaluation
            self._open()
            self._write_row(self._evaluate())
        is_interrupted = stopper.signal and not stopper.is_over
        if progress.steps and not is_interrupted and not saver.is_judged:
            self._evaluate()  # a callback ended the run between evaluations, or its best policy was lost
        if self._logbook:
            self._logbook.finish()
        else:
            catch_up_curve(self._plan, saver.folder, self._judge.target)
            stopper.explain_completion(self._plan.quiet)
        score, solved = (None, False) if is_interrupted else final_score(self._judge, saver)
        plan = self._plan
        result = TrainResult(
            algo=plan.header["algo"],
            env=self.config.env,
            output=self.folder,
            solved=solved,
            score=score,
            val_loss=saver.best.get("val_loss"),
            episodes=progress.episodes,
            steps=progress.steps,
            seconds=progress.seconds,
            device=plan.device,
            own_code=own_code(plan.header),
            eval_env=plan.eval_task.title if plan.eval_task else None,
        )
        if stopper.signal and is_interrupted:
            raise Interrupted(result, stopper.signal)
        return result

    def _open(self) -> None:
        """Claim the folder, and begin to write in it."""
        self._stopper.listen(self._signals)
        self._saver.start(self._stopper.patience)
        self._logbook = Logbook(
            self._plan, self._saver.folder, self.progress, self._judge.target, self._cleanup
        )
        self._logbook.advance(self._units.notes)
        self._saver.before_save = self._logbook.sync
        if self._plan.resumed:
            self._saver.adopt_review()
        self._saver.write_settings()

    def _start(self) -> None:
        self._open()
        self.progress.solved = False
        if self.config.init and not self.progress.rows:  # what there was to begin with
            self._write_row(self._judge(self._saver.trained, 0, self.validate).scores)
        if self.progress.row_due:
            self._write_row({})

    def _evaluate(self) -> Row:
        state = self._saver.checked_state()
        verdict = self._judge(self._saver.trained, self.progress.steps, self.validate)
        self.progress.solved = verdict.solved
        # A policy proven on many episodes outranks one that was lucky on a few.
        is_best = self._stopper.is_solved or self._saver.is_highest(verdict) or self._wins_playoff()
        self._saver.note_evaluation(state, verdict, is_best)
        return self.progress.with_flags(verdict.scores, verdict.flags)

    def _wins_playoff(self) -> bool:
        if self.is_unscored or not self._stopper.is_over:
            return False
        return self._judge.wins_playoff(self._saver.trained, self._saver.best_policy())

    def _write_row(self, scores: Row) -> None:
        assert self._logbook
        row = self._logbook.write_row(scores)
        if not self._plan.callbacks:
            return
        try:
            self._stopper.ask(self._plan.callbacks, row, self._saver.snapshot())
        except Exception:
            self._saver.save_last()
            raise
