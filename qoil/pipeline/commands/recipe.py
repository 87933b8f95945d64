"""`recipe`: list the built-in recipes, print one, or print one with its numbers fitted to some demos."""

import sys
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from qoil.common.errors import UserError, suggest
from qoil.pipeline.recipe.files import built_in_recipes, dump_yaml, find_recipe
from qoil.pipeline.recipe.load import load_recipe, overridden
from qoil.pipeline.recipe.rig import RigSettings


def recipe(name: str | None, overrides: Sequence[str]) -> None:
    recipes = {name: path.read_text(encoding="utf-8") for name, path in built_in_recipes().items()}
    if name and overrides:
        print(_fitted(name, overrides), end="")
    elif overrides:
        raise UserError("Name the recipe to fit, as in `qoil-pipeline recipe bag-so101 --demos.path=DIR`.")
    elif name is None:
        for known, text in recipes.items():
            print(f"{known:<16}{text.splitlines()[0].removeprefix('# ')}")
    elif name in recipes:
        print(recipes[name], end="")
    else:
        raise UserError(f"There is no built-in recipe '{name}'. {suggest(name, recipes)}")


def _fitted(name: str, overrides: Sequence[str]) -> str:
    template = load_recipe(name, overrides)
    if not isinstance(template.robot, RigSettings) or not template.demos.path:
        raise UserError("`recipe` takes settings only to fit a rig's recipe, which needs --demos.path=DIR.")
    # These load LeRobot, which listing the recipes should not wait for.
    from qoil.pipeline.rig.preflight.fit import Fitted, fit_joints, fit_time_limit
    from qoil.pipeline.robots import register_driver
    from qoil.pipeline.run.artifacts import open_demos
    from qoil.pipeline.run.folder import RunFolder

    demos = open_demos(RunFolder(template))
    register_driver(template.robot)
    document = YAML().load(find_recipe(name))
    document.update(overridden(document, overrides))
    robot = document.setdefault("robot", CommentedMap())
    document["robot"] = robot = robot if isinstance(robot, CommentedMap) else CommentedMap(robot)
    _set(robot, "fps", Fitted(demos.layout.fps, "the demos' rate"))
    _set(robot, "max_steps", fit_time_limit(demos))
    joints = robot.setdefault("joints", CommentedMap())
    for joint, fields in fit_joints(template.robot, demos, template.residual.horizon).items():
        block = CommentedMap(joints.pop(joint, {}))
        for key, fitted in fields.items():
            _set(block, key, fitted)
            if fitted.notable:
                print(f"{joint}: its {key} is {fitted.value}, {fitted.reason}.", file=sys.stderr)
        joints[joint] = block
    if len(instructions := set(demos.instructions)) == 1:
        document["instruction"] = instructions.pop()
    return dump_yaml(document)


def _set(block: CommentedMap, key: str, fitted: Any) -> None:
    block[key] = fitted.value
    if isinstance(fitted.value, list):
        block[key] = CommentedSeq(fitted.value)
        block[key].fa.set_flow_style()
    block.yaml_add_eol_comment(fitted.reason, key, column=0)
