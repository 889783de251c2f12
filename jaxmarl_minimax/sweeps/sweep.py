"""Many seeds of an experiment at each point of a grid, on all the hardware that there is."""

import dataclasses
import numbers
import os
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.job import DEFAULT_EVALUATIONS, Job, check_experiment, evaluation_steps
from jaxmarl_minimax.core.progress import Progress
from jaxmarl_minimax.core.retracing import current_code, trace_afresh
from jaxmarl_minimax.results.failures import warn_of_failures
from jaxmarl_minimax.results.result import Result
from jaxmarl_minimax.sweeps import resources
from jaxmarl_minimax.sweeps.campaign import Campaign
from jaxmarl_minimax.sweeps.grid import Axes, Grid, Listed
from jaxmarl_minimax.sweeps.group import group_jobs
from jaxmarl_minimax.sweeps.hosts import Hosts
from jaxmarl_minimax.sweeps.in_folder import run_in
from jaxmarl_minimax.sweeps.runner import Stopwatch
from jaxmarl_minimax.sweeps.warm_start import WarmStart
from jaxmarl_minimax.sweeps.workers import Callback


def sweep(
    experiment: Job,
    seeds: int | Sequence[int],
    steps: int,
    *,
    grid: Axes | Listed | None = None,
    points: int | Sequence[int] = DEFAULT_EVALUATIONS,
    init: Result | None = None,
    keep_tables: bool | None = None,
    callback: Callback | None = None,
    batch_size: int | None = None,
    out: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float | None = None,
    progress: bool = True,
) -> Result:
    """Train many seeds. Seed k is the run that `train(jax.random.key(k), ...)` gives.

    Args:
        experiment: The game and its players.
        seeds: How many, counted from 0; or the seeds themselves.
        steps: How long each run is, as for `train`.
        grid: For each path, such as `"learner.exploration"`, a list of values, or a dictionary of
            them by label. Every combination is run, on the same seeds. Or a list of settings,
            each a dictionary from paths to values, as for a random search.
        points: How many times to evaluate, evenly from step 0 to the end; or the steps themselves.
        init: An earlier result. Seed k starts from its seed k, at the same grid point.
        keep_tables: Whether to keep what `init` needs beyond the policies, such as Q tables. By
            default they are kept if they take up to 256 MB.
        callback: Called as each batch is finished, once for each grid point in it, with those
            runs' curves as an `xarray.Dataset` over `(seed, step)`.
        batch_size: The most runs that a core or GPU takes at once. By default, what suits it.
        out: A folder for checkpoints and results. One that holds this very sweep is resumed,
            loaded, or given the seeds that it lacks. One that holds anything else is refused.
        checkpoint_seconds: How often a batch in training is saved to `out`. By default every
            minute, or less often if saving would take over 5% of the time.
        progress: Whether to show progress on standard error. Failed runs are reported either way.

    Returns:
        The learning curves and final policies of every run.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]))
        >>> grid = {"learner.exploration": [0.1, 1.0]}
        >>> result = jm.sweep(experiment, seeds=8, steps=100, grid=grid, progress=False)
        >>> result.metrics.exploitability.dims
        ('learner.exploration', 'seed', 'step')
    """
    check_experiment(experiment)
    eval_steps, chosen = evaluation_steps(steps, points), _seed_numbers(seeds)
    if batch_size is not None:
        checks.check_count("batch_size", batch_size)
    if checkpoint_seconds is not None:
        checks.check_number("checkpoint_seconds", checkpoint_seconds, 0)
    if keep_tables is not None:
        checks.check_flag("keep_tables", keep_tables)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of a batch's curves, not {callback!r}")
    with (hosts := Hosts()).failing_together():
        if out is None and hosts.count > 1:
            raise ValueError("a sweep on several hosts needs `out`, a folder that they all share")
        swept, compiling = Grid.over(experiment, {} if grid is None else grid), Stopwatch()
        warm_start = None if init is None else WarmStart(init, swept.labels)

        def trace() -> list[jax.stages.Traced]:
            with compiling.running():
                groups = group_jobs(swept.jobs, warm_start, trace_afresh)
                return [program for group in groups for program in group.trace()]

        with current_code(swept.jobs, trace):
            shown = Progress(progress and not hosts.rank)
            options = batch_size, keep_tables, callback, hosts, shown, compiling
            campaign = Campaign(swept, eval_steps, warm_start, *options)
            result = _run(campaign, chosen, out, checkpoint_seconds)
    if not hosts.rank:
        warn_of_failures(result.metrics)
    return dataclasses.replace(result, jobs=swept.jobs)


def _run(
    campaign: Campaign,
    chosen: Sequence[int],
    out: str | os.PathLike[str] | None,
    checkpoint_seconds: float | None,
) -> Result:
    tables = campaign.keeps_tables(len(chosen))
    resources.check_results(campaign.layout.shapes(len(chosen), tables=tables))
    seeds = np.asarray(chosen, np.int32)
    if campaign.warm_start:
        campaign.warm_start.check(campaign.grid.jobs, seeds)
    if out is None:
        with campaign.hosts.catching_signals("stopped; there was no folder to save to"):
            return campaign.train(seeds, campaign.plans(len(seeds)), None, tables=tables)
    with campaign.hosts.catching_signals(f"stopped; the same sweep will carry on from {out}"):
        return run_in(Path(out).expanduser(), campaign, seeds, checkpoint_seconds)


def _seed_numbers(seeds: int | Sequence[int]) -> Sequence[int]:
    if np.ndim(seeds) == 0:
        checks.check_count("seeds", seeds)
        return range(seeds)  # type: ignore[arg-type]
    chosen = np.asarray(seeds)
    if chosen.ndim != 1 or chosen.size == 0 or not issubclass(chosen.dtype.type, numbers.Integral):
        raise ValueError("seeds must be a count, or a list of one or more whole numbers")
    valid = (chosen >= 0) & (chosen <= checks.LARGEST_COUNT)
    checks.check_each("seeds", chosen, valid, f"seeds run from 0 to {checks.LARGEST_COUNT:,}")
    first = np.isin(np.arange(len(chosen)), np.unique(chosen, return_index=True)[1])
    checks.check_each("seeds", chosen, first, "each seed may appear only once")
    return chosen.tolist()
