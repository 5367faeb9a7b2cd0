"""What every training loop calls. A Stopper, an Evaluator, a Logger and a Checkpointer do the work."""

import math
import random
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import paddle

from parl_agents.config import OnlineConfig
from parl_agents.data.episodes import Episodes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.errors import InputError
from parl_agents.generators import PrivateStreams
from parl_agents.runtime.actor import Actor
from parl_agents.runtime.checkpointer import Checkpointer
from parl_agents.runtime.evaluator import EvaluationResult
from parl_agents.runtime.final_score import final_score
from parl_agents.runtime.goal_replay import GoalReplay
from parl_agents.runtime.logger import Logger, catch_up_curve, has_row_at
from parl_agents.runtime.multi_agent.actor import TeamActor
from parl_agents.runtime.multi_agent.evaluator import GameEvaluator, evaluator_for
from parl_agents.runtime.multi_agent.self_play import SelfPlay
from parl_agents.runtime.multi_agent.team import Team, mean_numbers
from parl_agents.runtime.replay import Replay
from parl_agents.runtime.result import Interrupted, TrainResult
from parl_agents.runtime.resume_check import ResumeCheck, check_resume
from parl_agents.runtime.scaler import Scaler
from parl_agents.runtime.snapshot import snapshot_of
from parl_agents.runtime.spec import RunSpec, Stalled
from parl_agents.runtime.stopper import Stopper
from parl_agents.storage.own_code import own_code
from parl_agents.types import Row, Stateful

Part = TypeVar("Part", bound=Stateful)


class Run:
    """The object that a training loop calls. It handles stopping, evaluation, logging and checkpoints.

    A loop first builds its agent, actor and replay buffer through this object. It then repeats
    `while run.keep_going():`, and ends each iteration with `run.report(loss)`.

    Nothing is written before the first `keep_going`, so an invalid setting leaves no folder behind.
    """

    def __init__(self, spec: RunSpec, cleanup: ExitStack) -> None:
        self.config = spec.config
        self._spec = spec
        self._cleanup = cleanup
        self.validate: Callable[[], float] | None = None  # a loop may set it; it returns a held-out loss
        self._signals = cleanup.enter_context(ExitStack())  # the last to close, as closing can hang
        self._checkpointer = Checkpointer(spec)
        self.progress = self._checkpointer.progress
        """The run's `steps` and `episodes` so far."""
        self._stopper = Stopper(spec.config, self.progress)
        self._evaluator = evaluator_for(spec.eval_task, spec.config, self.progress)
        cleanup.callback(self._evaluator.close)
        self._logger: Logger | None = None  # made by the first `keep_going`
        self._actor: Any = None
        self._errors_before = self.progress.env_errors
        if spec.stalled:  # the earlier algorithm's errors are still in the task's count
            self._errors_before -= len(self.task.errors.spent)
        cleanup.enter_context(PrivateStreams(spec.config.seed))  # keeps the caller's random state
        self._scaler = Scaler(spec)
        self._encoders: list[Encoder] = []

    @property
    def has_task(self) -> bool:
        return self._spec.task is not None

    @property
    def task(self) -> EnvFactory:
        """The environment with its wrappers and arguments, for `Encoder.for_task`."""
        if self._spec.task is None:
            raise InputError(f"{self._spec.header['algo']} needs an environment; name one with --env")
        return self._spec.task

    @property
    def has_own_model(self) -> bool:
        return bool(self._spec.header["model"])

    @property
    def is_unscored(self) -> bool:
        return self._evaluator.task is None

    @property
    def is_resumed(self) -> bool:
        return self._spec.resumed is not None

    def note(self, sentence: str) -> None:
        """Print this with the run's progress, unless the run is quiet."""
        self._scaler.notes.append(sentence)

    def skip_env_evaluation(self) -> None:
        """Evaluate without an environment, so by the validation loss alone."""
        self._evaluator.task = None

    @property
    def given_episodes(self) -> Episodes | None:
        """The `dataset` argument of `train`, if it was episodes rather than a path."""
        return self._spec.episodes

    @property
    def stored_encoder(self) -> Encoder | None:
        """The encoder in the checkpoint that this run resumes or starts from."""
        state = self._spec.resumed.state if self._spec.resumed else self._spec.start
        return Encoder.from_state_dict(state["encoder"]) if state else None

    @property
    def folder(self) -> Path:
        return self._checkpointer.folder.path

    def build_agent(self, encoder: Encoder) -> Any:
        """Build the algorithm's agent, with seeded weights, or with the saved ones in a resumed run.

        Call it again for more agents; all of them are saved. The last one that is built before `build_actor`
        is the run's policy, which collects experience and is evaluated and exported.

        Args:
            encoder: The encoder of the agent's observations and actions, from `Encoder.for_task`.
        """
        if self._logger:
            raise InputError("build every agent before `while run.keep_going():`, so that a resume does too")
        spec = self._spec
        trained = self._checkpointer.build_agent(encoder)
        if spec.eval_task:
            encoder.check_fits(spec.eval_task)
        has_changed = self._resume_check.has_changed
        if encoder not in self._encoders:
            self._encoders.append(encoder)
            if not spec.resumed:
                self._scaler.prepare(trained)
            elif has_changed and encoder.reward_scale:
                encoder.reward_scale.forget()
        return trained.agent

    @cached_property
    def _resume_check(self) -> ResumeCheck:
        spec = self._spec
        checkpointer = self._checkpointer
        identity = {"trace": spec.sample.trace} if spec.task else None
        if spec.resumed:
            found = check_resume(spec, identity, checkpointer.stored_best, self._evaluator)
        else:
            found = ResumeCheck()
        checkpointer.note_environment(identity, found)
        return found

    def build_actor(self, raw: bool = False, *, with_valid: bool = False) -> Any:
        """Build the `Player` that collects experience with the agent's `sample`, here or in Ray workers.

        For a multi-agent environment, its `collect` returns a list with a rollout for each policy. Those
        rollouts always have the field "valid".

        Args:
            raw: Whether steps hold observations and rewards from before normalisation, as `Replay` needs.
            with_valid: Whether `collect` keeps the steps that are not real transitions, with a false "valid".
                The loop must then leave those steps out, as `Replay` does.
        """
        spec = self._spec
        config = self.config
        trained = self._checkpointer.settle_policy()
        if not isinstance(config, OnlineConfig):
            raise InputError(
                "an algorithm that plays needs a Config derived from OnlineConfig, which has num_envs"
            )
        if isinstance(trained, Team):
            return self._build_team_actor(trained, config)
        agent = trained.agent
        encoder = trained.encoder
        settings: dict[str, Any] = {
            "seed": config.seed,
            "encoder": encoder,
            "raw": raw,
            "with_valid": with_valid,
            "finish": partial(self._scaler.finish, encoder, raw),
        }
        if spec.actors:
            from parl_agents.runtime.remote import RemoteActors

            size = max(config.num_envs, spec.actors)
            build = partial(spec.build_agent, encoder)
            self._actor = RemoteActors(self.task, agent, build, size, **settings)
            self._cleanup.callback(self._actor.close)
            self._actor.start(spec.actors, spec.ray_address)
        else:
            self._actor = Actor(
                self.task, agent.sample, config.num_envs, remember=agent.next_memory, **settings
            )
            self._cleanup.callback(self._actor.close)
        return self.keep("actor", self._actor)

    def _build_team_actor(self, team: Team, config: OnlineConfig) -> TeamActor:
        self_play = None
        if isinstance(self._evaluator, GameEvaluator):
            self_play = SelfPlay(self.task, team, config.num_envs, partial(snapshot_of, spec=self._spec))
            self._evaluator.self_play = self.keep("self_play", self_play)
        self._actor = TeamActor(self.task, team, config.num_envs, config.seed, self_play)
        self._cleanup.callback(self._actor.close)
        return self.keep("actor", self._actor)

    def build_replay(self, encoder: Encoder, priority_exponent: float | None = None) -> Replay:
        """Build the replay buffer, which is saved with the run. The Config needs `buffer_size` and `n_step`.

        Args:
            encoder: The encoder that was given to `build_agent`.
            priority_exponent: The exponent of prioritised replay. With None, sampling is uniform.
        """
        config: Any = self.config
        sizes = config.buffer_size, config.n_step, config.gamma, config.seed
        if not getattr(config, "hindsight", 0):
            replay = Replay(self.task, encoder, *sizes, priority_exponent)
        else:
            replay = GoalReplay(self.task, encoder, *sizes, priority_exponent)
            envs = self._cleanup.enter_context(closing(self.task.make(1, training=True)))
            if not self.task.shared:  # its rewards may depend on what a reset sets up
                envs.reset([config.seed])
            replay.use_hindsight(envs, self.task.attributes, config.hindsight, config.seed + 2)
        return self.keep("experience", replay, is_experience=True)

    def keep(self, name: str, part: Part, is_experience: bool = False) -> Part:
        """Save an object in the run's checkpoints, and return it. In a resumed run, restore it first.

        Args:
            name: The object's name in the checkpoint, which must be unique in the run.
            part: An object with `state_dict` and `load_state_dict`.
            is_experience: Whether it holds experience, as a replay buffer does. Experience is not restored if
                the environment has changed.
        """
        self._checkpointer.keep(name, part, is_experience)
        return part

    def keep_going(self) -> bool:
        """Return whether the loop should run another iteration.

        It is false once the budget is spent or the task is solved, after a signal such as Ctrl-C, and when a
        callback asks to stop. The first call creates the run's folder.
        """
        if not self._logger and not self._stopper.should_stop:
            self._start()
        # Dropout and users' code draw from the global generators. Those are not saved, so reseed them.
        seed = self.config.seed + self.progress.reports + 1
        paddle.seed(seed)
        random.seed(seed)  # `seed_globals` takes several times as long, which shows in short iterations
        np.random.seed(seed % 2**32)
        return not self._stopper.should_stop

    def report(self, loss: float | None, steps: int = 0) -> None:
        """End one iteration of the loop. This counts its steps, and evaluates, logs and saves when due.

        Args:
            loss: The iteration's loss, or None if it made no update. A NaN or infinite loss raises an error.
            steps: The number of steps to count, in a loop that has no actor. An actor counts its own.
        """
        if not self._logger:
            raise InputError("call run.report inside `while run.keep_going():`")
        progress = self.progress
        config = self.config
        before = progress.count(config.unit)
        numbers = mean_numbers(self._checkpointer.trained)
        if loss is not None:
            numbers["loss"] = float(loss)
            if not math.isfinite(loss):
                raise self._checkpointer.diverged(f"the loss became {numbers['loss']}")
            self._checkpointer.note_update()
        steps, episodes = self._actor.played.take() if self._actor else (steps, [])
        progress.add(steps, episodes, numbers)
        self._count_errors()
        self._logger.advance(self._scaler.notes)
        self._stopper.check_budget()

        position = progress.count(config.unit)
        progress.row_due = position // config.log_every > before // config.log_every
        evaluation_due = self._evaluator.is_due(before, position)
        self._checkpointer.keep_numbered(before, position)
        if self._stopper.is_over and not evaluation_due:
            # A longer run would not evaluate here. Save first, so that a resumed one matches it.
            self._checkpointer.save_last(final=True)
            evaluation_due = True
        if evaluation_due or progress.row_due:
            self._write_row(self._evaluate() if evaluation_due else {})
        if not self._stopper.is_over:
            if evaluation_due and self._spec.has_stalled:
                progress.stalled = self._spec.has_stalled(self._checkpointer.folder.location)
            self._checkpointer.save_if_due(soon=evaluation_due)

    def finish(self) -> TrainResult | Stalled:
        checkpointer = self._checkpointer
        stopper = self._stopper
        progress = self.progress
        if progress.stalled and not (stopper.signal or stopper.is_over):
            return Stalled(checkpointer.folder, progress, self._spec.header)
        if self._logger:
            checkpointer.save_last(final=True, stopped=stopper.was_asked_to_stop)
        elif not self._spec.resumed:
            raise InputError("the algorithm's train returned without a `while run.keep_going():` loop")
        elif not has_row_at(checkpointer.folder, progress.steps):  # it was killed in its last evaluation
            self._open()
            self._write_row(self._evaluate())
        is_interrupted = stopper.signal and not stopper.is_over
        if progress.steps and not is_interrupted and not checkpointer.is_evaluated:
            self._evaluate()  # a callback ended the run between evaluations, or its best policy was lost
        if self._logger:
            self._logger.finish()
        else:
            catch_up_curve(self._spec, checkpointer.folder, self._evaluator.target)
            stopper.explain_completion(self._spec.quiet)
        score, solved = (None, False) if is_interrupted else final_score(self._evaluator, checkpointer)
        spec = self._spec
        result = TrainResult(
            algo=checkpointer.best_algorithm,
            env=self.config.env,
            output=self.folder,
            solved=solved,
            score=score,
            val_loss=checkpointer.best.get("val_loss"),
            episodes=progress.episodes,
            steps=progress.steps,
            seconds=progress.seconds,
            device=spec.device,
            own_code=own_code(spec.header),
            can_render=bool(spec.task and spec.task.lists_rendering),
            eval_env=spec.eval_task.title if spec.eval_task else None,
            best_steps=int(checkpointer.best["steps"]) if checkpointer.best else None,
        )
        if stopper.signal and is_interrupted:
            raise Interrupted(result, stopper.signal)
        return result

    def save_after_failure(self) -> None:
        """Save after the environment has failed. A resumed run continues from here, with new episodes."""
        if self._logger:
            self._count_errors()
            self.progress.env_errors += 1
            self._checkpointer.save_after_failure()

    def _count_errors(self) -> None:
        if self._spec.task:
            self.progress.env_errors = self._errors_before + len(self._spec.task.errors.spent)

    def _open(self) -> None:
        """Claim the folder, and begin to write in it."""
        self._stopper.listen(self._signals)
        self._checkpointer.start(self._stopper.patience)
        self._logger = Logger(
            self._spec, self._checkpointer.folder, self.progress, self._evaluator.target, self._cleanup
        )
        self._logger.advance(self._scaler.notes)
        self._checkpointer.before_save = self._logger.sync
        if self._spec.resumed:
            self._checkpointer.save_resume_check()
        self._checkpointer.write_settings()

    def _start(self) -> None:
        self._open()
        self.progress.solved = False
        if self.config.init and not self.progress.rows:  # log the scores of the initial policy
            self._write_row(self._evaluator(self._checkpointer.trained, 0, self.validate).scores)
        if self.progress.row_due:
            self._write_row({})

    def _evaluate(self) -> Row:
        state = self._checkpointer.checked_state()
        result = self._evaluator(self._checkpointer.trained, self.progress.steps, self.validate)
        self.progress.solved = result.solved
        self.progress.next_evaluation = self.progress.steps + result.min_interval
        # A policy confirmed on many episodes outranks one that was lucky on a few.
        is_best = self._stopper.is_solved or not self._checkpointer.best or self._is_better(result)
        self._checkpointer.note_evaluation(state, result, is_best)
        return self.progress.with_flags(result.scores, result.flags)

    def _is_better(self, result: EvaluationResult) -> bool:
        saved = self._checkpointer
        is_highest = saved.is_highest(result)
        return self._evaluator.is_better(saved.trained, saved.best_policy, is_highest, self._stopper.is_over)

    def _write_row(self, scores: Row) -> None:
        assert self._logger
        self._count_errors()
        row = self._logger.write_row(scores)
        if not self._spec.callbacks:
            return
        try:
            self._stopper.ask(self._spec.callbacks, row, self._checkpointer.snapshot(), self._actor)
        except Exception:
            self._checkpointer.save_last()
            raise
