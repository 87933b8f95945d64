"""The runs that make up a comparison."""

from dataclasses import dataclass
from itertools import product

from qoil.common.errors import UserError
from qoil.pipeline.recipe.files import merge
from qoil.pipeline.recipe.load import validate
from qoil.pipeline.recipe.schema import Recipe
from qoil.pipeline.run.folder import OWN_FOLDER, RunFolder

# What the shared demos and base depend on, and what a comparison sets for itself.
SHARED = ("out", "seed", "instruction", "demos", "vla", "finetune", "compare")
COMPARISON = f"{OWN_FOLDER}/../../../.."  # seen from one of its runs, so that the whole can be moved


@dataclass(frozen=True)
class Entry:
    label: str  # the same for each seed
    recipe: Recipe


def entries(run: RunFolder) -> list[Entry]:
    recipe, compare, root = run.recipe, run.recipe.compare, run.root.resolve()
    if recipe.on_the_clock:
        raise UserError("`compare` runs in lock-step. It needs the simulated operator, or a rig such as `bag-joints`.")
    if recipe.server:
        raise UserError("`compare` does not use a server. Run it on that machine, or set compare.ray.")
    shared = recipe.model_dump(mode="json")
    if recipe.robot.uses_demos and not recipe.demos.path:
        shared["demos"]["path"] = f"{COMPARISON}/demos"
    if recipe.vla and not recipe.vla.finetuned:
        shared["vla"]["finetuned"] = f"{COMPARISON}/vla"

    found = {}
    for (name, changes), method, seed in product(compare.settings.items(), compare.methods, compare.seeds):
        if fixed := [key for key in SHARED if key in changes]:
            raise UserError(f"compare.settings.{name} cannot change `{fixed[0]}`, which every run shares.")
        out = root / "compare" / name / method / f"seed-{seed}"
        fields = merge(merge(shared, {"online": {"method": method}, "seed": seed, "out": out}), changes)
        own = validate(fields, f"compare.settings.{name}")
        if own.online.method != method:
            raise UserError(f"compare.settings.{name} cannot set online.method. List it in compare.methods.")
        found[out] = Entry(method if name == "default" else f"{method}, {name}", own)
    return list(found.values())
