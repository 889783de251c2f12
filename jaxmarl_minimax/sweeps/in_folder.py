"""A sweep with `out`: begin it, resume it, add seeds to it, or load it."""

import contextlib
import dataclasses
import sys
from pathlib import Path

import numpy as np

from jaxmarl_minimax.results import claim, folder
from jaxmarl_minimax.results.description import Description
from jaxmarl_minimax.results.result import Result
from jaxmarl_minimax.results.seeds import join_seeds, select_seeds
from jaxmarl_minimax.sweeps import resources
from jaxmarl_minimax.sweeps.campaign import Campaign, Seeds
from jaxmarl_minimax.sweeps.checkpoints import Checkpoints


def run_in(out: Path, campaign: Campaign, seeds: Seeds, checkpoint_seconds: float | None) -> Result:
    hosts, leading = campaign.hosts, campaign.hosts.rank == 0
    checkpoints = Checkpoints(out / folder.UNFINISHED, checkpoint_seconds)
    description = _describe(campaign, seeds)
    with contextlib.ExitStack() as held:
        with hosts.leader_first():
            if not (leading or (out / folder.SETTINGS).exists()):
                raise FileNotFoundError(
                    f"{out} is not the folder that host 0 sees; hosts must share it"
                )
            stored = _stored_seeds(out, campaign, seeds, description)
            if len(_lacking(stored, seeds)):
                if leading:
                    _check_disk_space(out, campaign, seeds, stored)
                held.enter_context(claim.held(out, hosts.rank))
                stored = _stored_seeds(
                    out, campaign, seeds, description
                )  # another may have been here
            if stored and not len(_lacking(stored, seeds)):
                if leading:
                    claim.tidy_if_free(out)
                return select_seeds(stored, seeds)
            if leading:
                claim.begin(out, description)
            new_seeds = _lacking(stored, seeds)
            plans = checkpoints.settle(wanted := campaign.plans(len(new_seeds)), leading=leading)
        if campaign.batch_size is not None and plans != wanted:
            print(f"note: {out} keeps the batch size that it began with", file=sys.stderr)
        if leading and (unseen := campaign.identity.unseen):
            print(
                f"note: this sweep calls {', '.join(unseen)} on the host, so it cannot be resumed",
                file=sys.stderr,
            )
        tables = _keeps_tables(campaign, seeds, stored)
        result = campaign.train(new_seeds, plans, checkpoints, tables=tables)
        with hosts.leader_first():
            if leading:
                result = select_seeds(join_seeds(stored, result), seeds) if stored else result
                folder.save(out, result := dataclasses.replace(result, description=description))
    return result if leading else folder.read(out)


def _describe(campaign: Campaign, seeds: Seeds) -> Description:
    return dataclasses.replace(campaign.describe(seeds), program=campaign.identity.digest)


def _stored_seeds(out: Path, campaign: Campaign, seeds: Seeds, ours: Description) -> Result | None:
    """This sweep's finished seeds, if the folder has any. Another's folder is refused untouched."""
    unseen = () if campaign.hosts.rank else campaign.identity.unseen  # host 0 has just claimed it
    stored = folder.read(out) if folder.is_finished(out) else None
    if stored:
        finished = stored.metrics.seed.values
        same_seeds = np.array_equal(finished, seeds)
        as_stored = ours if same_seeds else _describe(campaign, finished)
        claim.check_same(out, stored.description, as_stored, unseen)
        if len(_lacking(stored, seeds)) and not np.isin(finished, seeds).all():
            raise claim.refusal(
                out, "belongs to a sweep with different seeds: to add seeds, list its own too"
            )
        if campaign.keep_tables and not stored.tables and any(x["tables"] for x in stored.shapes):
            raise claim.refusal(out, "did not keep its tables, as keep_tables=True asks")
    if len(_lacking(stored, seeds)):
        claim.check_unfinished(out, ours, unseen)
    return stored


def _lacking(stored: Result | None, seeds: Seeds) -> Seeds:
    return seeds[~np.isin(seeds, stored.metrics.seed.values)] if stored else seeds


def _keeps_tables(campaign: Campaign, seeds: Seeds, stored: Result | None) -> bool:
    """More seeds follow the first."""
    return bool(stored.tables) if stored else campaign.keeps_tables(len(seeds))


def _check_disk_space(out: Path, campaign: Campaign, seeds: Seeds, stored: Result | None) -> None:
    shapes = campaign.layout.shapes(len(seeds), tables=_keeps_tables(campaign, seeds, stored))
    resources.check_saving(out, shapes, joining=stored is not None)
