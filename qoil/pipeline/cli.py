"""The command line. It imports nothing heavy until a command runs, so that `--help` is instant."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from qoil.errors import OperatorQuit, UserError, suggest

COMMANDS = {
    "run": "every stage that is not done yet, in order",
    "collect": "record demos as a LeRobot dataset",
    "finetune": "fine-tune the VLA on the demos, then freeze it",
    "online": "train the residual from takeovers",
    "evaluate": "base against base + residual, unassisted",
    "check": "validate recipe, data, checkpoints and devices; moves nothing",
    "compare": "methods x settings x seeds, with curves and a table",
    "fit-pam": "fit the simulated operator to a run's recorded takeovers",
    "push": "upload the residual to the Hugging Face Hub",
    "export": "write the online episodes as a LeRobot dataset",
    "correct": "change the verdict on an online episode",
    "rollback": "go back to an earlier residual",
}
OVERRIDES = "Set any field of the recipe as --seed=7 or --online.steps=2000. --out=DIR is the run folder."


def main(argv: Sequence[str] | None = None) -> int:
    arguments, overrides = _parser().parse_known_args(argv)
    try:
        if arguments.command == "recipe":
            _show_recipes(arguments.name, overrides)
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qoil-pipeline",
        description="Fine-tune a VLA, freeze it, and make it reliable from an operator's takeovers.",
        epilog=OVERRIDES,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, epilog=OVERRIDES, allow_abbrev=False)
        command.add_argument("recipe", metavar="RECIPE", help="a built-in name, or the path of a YAML file")
    for name in ("run", "collect", "online", "evaluate"):
        commands.choices[name].add_argument("--console", action="store_true", help="operate it from a browser")
        commands.choices[name].add_argument(
            "--console-port", type=int, default=0, metavar="PORT", help="any free one by default"
        )
    push, export, correct, rollback = (commands.choices[name] for name in ("push", "export", "correct", "rollback"))
    push.add_argument("--repo", required=True, metavar="USER/NAME")
    push.add_argument("--public", action="store_true", help="it is private otherwise")
    push.add_argument("--with-vla", action="store_true", help="upload the fine-tuned VLA too")
    export.add_argument("--to", type=Path, metavar="DIR", help="export/ in the run folder by default")
    export.add_argument("--include-failures", action="store_true", help="not only the episodes that succeeded")
    correct.add_argument("--episode", type=int, required=True, help="its number; -1 is the last")
    correct.add_argument("--outcome", choices=("success", "failure", "discarded"), required=True)
    rollback.add_argument("--to", type=int, metavar="EPISODES", help="the checkpoint; leave out to list them")
    recipe = commands.add_parser("recipe", help="list the built-in recipes, or print one to copy")
    recipe.add_argument("name", metavar="NAME", nargs="?")
    return parser


def _run(arguments: argparse.Namespace, overrides: list[str]) -> None:
    from qoil.pipeline.recipe.load import load_recipe
    from qoil.pipeline.run_folder import RunFolder

    options = vars(arguments)
    command, name = options.pop("command").replace("-", "_"), options.pop("recipe")
    with_console, port = options.pop("console", False), options.pop("console_port", 0)
    run = RunFolder(load_recipe("maze-console" if with_console and name == "maze" else name, overrides))
    run.refuse_changes()
    _quieten_libraries()
    stage = getattr(importlib.import_module(f"qoil.pipeline.stages.{command}"), command)
    with ExitStack() as stack:
        if with_console:
            from qoil.pipeline.console.page import Page
            from qoil.pipeline.console.server import serve

            options["page"] = Page()
            print(f"Console: {stack.enter_context(serve(options['page'], port))}", flush=True)
        stage(run, **options)


def _show_recipes(name: str | None, extra: list[str]) -> None:
    from qoil.pipeline.recipe.files import built_in_recipes

    recipes = {name: path.read_text(encoding="utf-8") for name, path in built_in_recipes().items()}
    if extra:
        raise UserError(f"`recipe` takes only a name, not {' '.join(extra)}.")
    if name is None:
        for known, text in recipes.items():
            print(f"{known:<16}{text.splitlines()[0].removeprefix('# ')}")
    elif name in recipes:
        print(recipes[name], end="")
    else:
        raise UserError(f"There is no built-in recipe '{name}'. {suggest(name, recipes)}")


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
