"""`deploy`: the finished policy at work, with the loop, limits and keys of `online`, and no noise or learning."""

from itertools import count

from qoil.common.errors import UserError
from qoil.common.seeds import derive_seed
from qoil.pipeline.commands._shared import catch_up, open_workers, task_to_run
from qoil.pipeline.control.loop import record_episode
from qoil.pipeline.control.policy import PlanFollower
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import Subscribers
from qoil.pipeline.run.artifacts import open_residual
from qoil.pipeline.run.folder import RunFolder
from qoil.pipeline.station import open_station
from qoil.residual.checkpoint import require_base, require_robot


def deploy(run: RunFolder, subscribers: Subscribers = (), episodes: int | None = None) -> None:
    """Its episodes are kept apart from those that the run learns from."""
    recipe, store = run.recipe, EpisodeStore(run.deployed)
    if recipe.scripted if episodes is None else episodes < 1:
        raise UserError("Give --episodes=N, of 1 or more: a scripted operator never quits.")
    spec, instruction = task_to_run(run)
    with run.writing():
        catch_up(run)
        residual = open_residual(run)
        require_robot(residual, spec.layout, spec.limits, spec.reach)
        with open_workers(run, spec, instruction, learn=False) as workers:
            require_base(residual, workers.planner.identity())
            policy = PlanFollower(workers.planner, spec.limits, residual.config.horizon, residual)
            ran_on = {"base": residual.config.base, "instruction": instruction}
            with open_station(recipe, spec, subscribers, workers.watchdog) as station:
                for _ in count() if episodes is None else range(episodes):
                    seed = derive_seed(recipe.seed, "deploy", store.next_index())
                    index, episode = record_episode(station, policy, "watch", seed, store, **ran_on)
                    console.print(f"Episode {index}: {episode.outcome}{', with help' * bool(episode.operator_steps)}.")
