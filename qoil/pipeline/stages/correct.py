"""`correct`: change the verdict on an online episode, without touching its file."""

from qoil.errors import UserError
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.interfaces import Outcome
from qoil.pipeline.run_folder import RunFolder


def correct(run: RunFolder, episode: int, outcome: Outcome) -> None:
    episodes = EpisodeStore(run.episodes)
    if not -len(episodes) <= episode < len(episodes):
        raise UserError(f"There is no episode {episode}: {run.episodes} holds {len(episodes)}, numbered from 0.")
    index = episode % len(episodes)
    with run.writing():
        before = episodes.read(index, frames=False).outcome
        episodes.correct(index, outcome)
    console.print(f"Episode {index} was '{before}' and is now '{outcome}'. Training uses that from now on.")
