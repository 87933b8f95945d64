"""`correct`: change the verdict on an online episode, without touching its file, and learn from the new one."""

from qoil.common.errors import UserError
from qoil.pipeline.commands._shared import learn_from_episodes, open_task
from qoil.pipeline.display import console
from qoil.pipeline.episode import EpisodeStore, Outcome
from qoil.pipeline.run.folder import RunFolder


def correct(run: RunFolder, episode: int, outcome: Outcome) -> None:
    indices = EpisodeStore(run.episodes).indices()
    index = indices[episode] if -len(indices) <= episode < 0 else episode
    if index not in indices:
        raise UserError(f"There is no episode {episode}: {run.episodes} holds {len(indices)}, numbered from 0.")
    episodes = EpisodeStore(run.episodes)
    before = episodes.read(index, frames=False).outcome
    episodes.correct(index, outcome)
    run.forget_results()
    console.print(f"Episode {index} was '{before}' and is now '{outcome}'.")
    if run.busy:
        console.print("The command that is at work in this folder will learn from that.")
        return
    with run.writing():
        learn_from_episodes(run, open_task(run)[0])
