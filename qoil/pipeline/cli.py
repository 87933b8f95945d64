"""The command line. It imports nothing heavy until a command runs, so that `--help` is instant."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from qoil.common.errors import OperatorQuit, UserError
from qoil.common.garbage import collect_garbage_rarely

COMMANDS = {
    "run": "every stage that is not done yet, in order",
    "collect": "record demos as a LeRobot dataset",
    "finetune": "fine-tune the VLA on the demos, then freeze it",
    "online": "train the residual from takeovers",
    "evaluate": "the VLA and its residuals, unassisted",
    "retrain": "learn a residual from stored episodes, with no robot and no operator",
    "distill": "fine-tune the VLA on what the run has learned, so that it needs no residual",
    "check": "validate recipe, data, checkpoints and devices; moves nothing",
    "compare": "methods x settings x seeds, with curves and a table",
    "fit-pam": "fit the simulated operator to a run's recorded takeovers",
    "serve": "run the VLA and the learner for a robot's PC, on the machine with the GPU",
    "deploy": "run the finished policy, through the same loop and guards as `online`",
    "push": "upload the residual to the Hugging Face Hub",
    "export": "write the online episodes as a LeRobot dataset",
    "review": "watch the episodes in a browser, and mend their verdicts",
    "correct": "change the verdict on an online episode, and learn from it",
    "rollback": "go back to an earlier residual",
}
WITHOUT_TORCH = ("review", "rollback")
PATH_OPTIONS = ("--from=", "--to=")
OVERRIDES = "Set any field of the recipe as --seed=7 or --online.steps=2000. --out=DIR is the run folder."


def main(argv: Sequence[str] | None = None) -> int:
    arguments, overrides = parse(sys.argv[1:] if argv is None else argv)
    _quieten_libraries()
    collect_garbage_rarely()
    try:
        if arguments.command == "recipe":
            from qoil.pipeline.commands.recipe import recipe

            recipe(arguments.name, overrides)
        else:
            _run(arguments, overrides)
    except OperatorQuit:
        print("Saved. Run the same command again to go on.")
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        return 130
    return 0


def parse(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """The command's own arguments, and those that set fields of the recipe."""
    # argparse would take `--instruction=Lift it` for a positional argument, because of its space.
    spaced = [word for word in words if word.startswith("--") and " " in word and not word.startswith(PATH_OPTIONS)]
    arguments, overrides = _parser().parse_known_args([word for word in words if word not in spaced])
    return arguments, overrides + spaced


def _parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="qoil-pipeline",
        description="Fine-tune a VLA, freeze it, and make it reliable from an operator's takeovers.",
        epilog=OVERRIDES,
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=OVERRIDES, allow_abbrev=False)
        command.add_argument("recipe", metavar="RECIPE", help="a built-in name, or the path of a YAML file")
    for name in ("run", "collect", "online", "evaluate", "deploy"):
        commands.choices[name].add_argument("--console", action="store_true", help="operate it from a browser")
        commands.choices[name].add_argument(
            "--console-port", type=int, default=0, metavar="PORT", help="any free one by default"
        )
    push, export, correct, rollback = (commands.choices[name] for name in ("push", "export", "correct", "rollback"))
    commands.choices["retrain"].add_argument(
        "--from", dest="sources", nargs="+", required=True, metavar="RUN", help="run folders or LeRobot datasets"
    )
    commands.choices["serve"].add_argument("--host", default="127.0.0.1", help="only this machine by default")
    commands.choices["serve"].add_argument("--port", type=int, default=8765)
    commands.choices["review"].add_argument("--port", type=int, default=0, help="any free one by default")
    commands.choices["deploy"].add_argument("--episodes", type=int, metavar="N", help="until you quit by default")
    push.add_argument("--repo", required=True, metavar="USER/NAME")
    push.add_argument("--public", action="store_true", help="it is private otherwise")
    push.add_argument("--with-vla", action="store_true", help="upload the fine-tuned VLA too")
    push.add_argument("--distilled", action="store_true", help="upload the distilled VLA in place of the residual")
    export.add_argument("--to", type=Path, metavar="DIR", help="export/ in the run folder by default")
    export.add_argument("--include-failures", action="store_true", help="not only the episodes that succeeded")
    correct.add_argument("--episode", type=int, required=True, help="its number; -1 is the last")
    correct.add_argument("--outcome", choices=("success", "failure", "discarded"), required=True)
    rollback.add_argument("--to", type=int, metavar="EPISODES", help="the checkpoint; leave out to list them")
    summary = "list the built-in recipes, or print one to copy. With --demos.path=DIR, a rig's is fitted to those demos"
    recipe = commands.add_parser("recipe", help=summary, description=summary)
    recipe.add_argument("name", metavar="NAME", nargs="?")
    return root


def _run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from qoil.pipeline.recipe.files import built_in_recipes
    from qoil.pipeline.recipe.load import load_recipe
    from qoil.pipeline.run.folder import RunFolder

    options = vars(arguments)
    command, name = options.pop("command").replace("-", "_"), options.pop("recipe")
    console, port = options.pop("console", False), options.pop("console_port", 0)
    if console and f"{name}-console" in built_in_recipes():
        name = f"{name}-console"
    run = RunFolder(load_recipe(name, overrides))
    run.refuse_changes()
    function = getattr(importlib.import_module(f"qoil.pipeline.commands.{command}"), command)
    with ExitStack() as stack:
        if command not in WITHOUT_TORCH:
            from qoil.common.hardware import fastest_exact_products

            stack.enter_context(fastest_exact_products())
        if console:
            from qoil.pipeline.console.session import with_console

            with_console(partial(function, **options), run, port)
        else:
            function(run, **options)


def _quieten_libraries() -> None:
    for name, value in {
        "TRANSFORMERS_VERBOSITY": "error",
        "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "SVT_LOG": "1",
    }.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", "Cannot enable progress bars")
    warnings.filterwarnings("ignore", ".*invalid escape sequence", SyntaxWarning)  # in robosuite's docstrings
