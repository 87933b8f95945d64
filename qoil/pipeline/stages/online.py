"""`online`: the policy acts, the operator takes over when it stalls, and the residual learns."""

from torch.utils.tensorboard import SummaryWriter

from qoil.pipeline.artifacts import open_demos, open_vla, require_same_layout
from qoil.pipeline.display import progress
from qoil.pipeline.episode import Episode, EpisodeStore
from qoil.pipeline.loop import run_episode
from qoil.pipeline.planner import InlinePlanner
from qoil.pipeline.policy import PlanFollower
from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.station import open_station, robot_spec
from qoil.pipeline.tally import Tally
from qoil.pipeline.trainer import Trainer
from qoil.seeds import derive_seed


def online(run: RunFolder) -> None:
    recipe = run.recipe
    spec, demos, base = robot_spec(recipe), open_demos(run), open_vla(run)
    require_same_layout(demos.layout, spec.layout)
    with run.writing(), SummaryWriter(run.logs / "online") as log:
        episodes = EpisodeStore(run.episodes)
        tally = Tally(episodes)
        training = Trainer(run, spec, base, demos)
        training.learn(tally.episodes)
        policy = PlanFollower(InlinePlanner(base), spec.limits, recipe.residual.horizon, None, spec.noise, spec.noise_memory)
        with open_station(recipe) as station, progress("online", recipe.online.steps, tally.steps) as update:
            while tally.steps < recipe.online.steps:
                policy.residual = training.newest()
                episode = run_episode(station, policy, "assist", derive_seed(recipe.seed, "online", tally.episodes))
                episodes.write(tally.episodes, episode)
                tally.add(episode)
                training.learn(tally.episodes)
                _log(log, episode, tally)
                update(tally.steps, str(tally))
        training.finish()


def _log(log: SummaryWriter, episode: Episode, tally: Tally) -> None:
    metrics = {
        "unassisted_success": tally.unassisted_success,
        "takeover_share": tally.takeover_share,
        "operator_steps": tally.operator_steps,
        "episode_success": episode.succeeded,
        "episode_steps": len(episode),
    }
    for name, value in metrics.items():
        log.add_scalar(f"online/{name}", value, tally.steps)
