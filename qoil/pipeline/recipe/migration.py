"""Recipes that earlier releases stored in their run folders."""

from qoil.common.errors import UserError
from qoil.pipeline.recipe.files import Fields, merge

VERSION = 2
_REMOVED_IN_2 = ("base_prior", "whiten", "overlap", "average", "damping", "critic_warmup")
_OPERATOR_IN_1 = {"speed": 1, "grip_delay": 0, "reaction_steps": 0, "pause_chance": 0}


def migrated(fields: Fields, source: str) -> Fields:
    """A recipe with no version was written by hand, and is read as it stands."""
    version = fields.get("version", VERSION)
    if isinstance(version, int) and version > VERSION:
        raise UserError(
            f"{source} has version {version}, and this release reads up to {VERSION}. Upgrade qoil-pipeline."
        )
    if version != 1:
        return fields
    fields = merge(fields, {"version": VERSION, "finetune": {"relative_actions": False}})
    if isinstance(online := fields.get("online"), dict):
        fields["online"] = {key: value for key, value in online.items() if key not in _REMOVED_IN_2}
    if isinstance(operator := fields.get("operator"), dict):
        if operator.get("type") == "pam":
            fields["operator"] = _OPERATOR_IN_1 | operator
        elif isinstance(operator.get("stand_in"), dict):
            operator["stand_in"] = _OPERATOR_IN_1 | operator["stand_in"]
    return fields
