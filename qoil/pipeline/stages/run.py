"""`run`: every stage that is not done yet, in order."""

from qoil.pipeline.run_folder import RunFolder
from qoil.pipeline.stages.collect import collect
from qoil.pipeline.stages.evaluate import evaluate
from qoil.pipeline.stages.finetune import finetune
from qoil.pipeline.stages.online import online


def run(run: RunFolder) -> None:
    for stage in (collect, finetune, online, evaluate):
        stage(run)
