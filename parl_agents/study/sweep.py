"""A sweep: seeds times a grid of settings, or a search and then its winner on fresh seeds."""

import re
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from parl_agents.algorithms import owner_of
from parl_agents.api.sources import Options, gather
from parl_agents.config import COUNT, SEED, checked, up_to
from parl_agents.console import say
from parl_agents.errors import InputError
from parl_agents.files import user_path
from parl_agents.naming import import_module
from parl_agents.redaction import hide_secrets
from parl_agents.resources import available_cores
from parl_agents.runtime.cluster import connect
from parl_agents.storage import own_code
from parl_agents.storage.folder import MODELS, SETTINGS, SWEEP, RunFolder, as_file_name, refuse_used
from parl_agents.study import grid
from parl_agents.study.jobs import ClusterJob, LocalJob
from parl_agents.study.schedule import Launch, Schedule
from parl_agents.study.sweep_state import SweepState, as_recorded
from parl_agents.study.tuning import Search

WINNER = "best.yaml"
JOBS = up_to(1024)


@dataclass
class SweepResult:
    sweep_state: SweepState
    names: list[str]  # of the runs to compare
    winner: str | None = None  # the trial that they repeat

    @property
    def failed(self) -> list[str]:
        return [name for name in self.names if not self.sweep_state.entries[name].result]


def sweep(
    given: Options,
    vary: Sequence[str],
    seeds: int | None,
    trials: int | None,
    jobs: int,
    ray_address: str | None,
) -> SweepResult:
    """`given` holds the keywords of `train`. The same call continues a sweep that was stopped."""
    jobs = checked("jobs", jobs, JOBS)
    given = dict(given)
    file = given.pop("config", None)
    settled = gather(given, file).options
    varied = grid.parse_varied(vary, settled.get("algo") or owner_of(settled.get("preset")))
    fixed = set(given)
    if seeds or trials:
        fixed.add("seed")
    if both := sorted(varied.keys() & fixed):
        raise InputError(f"{both[0]} is both varied and set by another flag; leave out one of the two")
    for name, choices in varied.items():
        if not isinstance(choices, grid.Range) and any(hide_secrets(v, name) != v for v in choices):
            raise InputError(f"--vary {name} would put a secret into the names of folders; give it as a flag")
    first_seed = settled.get("seed", 0)
    seeds = checked("seeds", 3 if seeds is None else seeds, COUNT)
    trials = None if trials is None else checked("trials", trials, COUNT)
    grid.check_size(seeds + (trials or 0))
    checked("seed", first_seed + seeds, SEED)
    if trials and not varied:
        raise InputError("--trials needs something to search, such as --vary lr=1e-4..1e-2")
    combinations = [] if trials else grid.grid(varied, range(first_seed, first_seed + seeds))

    def options_for(values: Options) -> Options:
        """All of a run's options, with the settings file merged in, so that a later edit of it is noticed."""
        options = gather(grid.with_values(given, values), file).options
        return {name: value for name, value in options.items() if name != "output"}

    planned = {grid.folder_name(values): (options_for(values), values) for values in combinations}
    shared = {name: value for name, value in settled.items() if name not in ("output", "seed", *varied)}
    if trials:
        shared |= {"seed": first_seed, "vary": {name: repr(values) for name, values in varied.items()}}
    with ExitStack() as cleanup:
        path = user_path(settled.get("output") or _default_folder(shared, varied))
        runs = [settled, *(options for options, _ in planned.values())]
        launch = _launcher(ray_address, runs, jobs, cleanup)
        search = Search(varied, trials, first_seed, options_for) if trials else None
        if not (path / SWEEP).exists():
            refuse_used(path, "choose another --output")
        path.mkdir(parents=True, exist_ok=True)
        folder = RunFolder(path)
        cleanup.callback(folder.close)
        sweep_state = SweepState(folder, shared)
        schedule = Schedule(sweep_state, launch, jobs)
        say(f"Sweeping in {path}, {jobs} at a time. If it is stopped, the same command continues it.")
        winner = search.run(schedule) if search else None
        if winner:
            values = sweep_state.entries[winner].values
            say(f"The winner is {winner}: {grid.in_words(values)}. Confirming it on {seeds} fresh seeds.")
            fresh = [values | {"seed": first_seed + number} for number in range(1, seeds + 1)]
            planned = {grid.folder_name(values): (options_for(values), values) for values in fresh}
        for name, (options, values) in planned.items():
            sweep_state.enter(name, options, values)
        schedule.run(planned, len(planned))
        if winner:
            _write_winner(folder, winner)
        return SweepResult(sweep_state, list(planned), winner)


def _default_folder(shared: Options, varied: grid.Varied) -> Path:
    """A folder named by the settings, so that the same command finds it, even with more seeds or values."""
    mark = zlib.crc32(repr([sorted(as_recorded(shared).items()), sorted(varied)]).encode())
    return MODELS / as_file_name(f"sweep-{shared.get('env', '')}-{shared.get('algo', '')}-{mark:08x}")


def _launcher(address: str | None, runs: Sequence[Options], jobs: int, cleanup: ExitStack) -> Launch:
    if not address:
        return partial(LocalJob, cores=available_cores() // jobs)
    for options in runs:
        if options.get("actors"):
            raise InputError("a sweep's --ray-address places whole runs; leave out --actors")
        # Ray is sent the local modules that have been imported.
        for keyword, name in own_code.own_code(own_code.as_header(options)):
            import_module(name.partition(":")[0], f"--{keyword}")
    return partial(ClusterJob, connect(0, address, cleanup))


def _write_winner(folder: RunFolder, trial: str) -> None:
    text = re.sub(rb"(?m)^seed: .*\n", b"", (folder.location / trial / SETTINGS).read_bytes())
    folder.write_keeping_edits(WINNER, text)
