import pytest

from qoil.common.errors import UserError
from qoil.pipeline.recipe.load import load_recipe
from qoil.pipeline.robots import robot_spec_for_demos
from qoil.pipeline.run.artifacts import open_demos
from qoil.pipeline.run.folder import RunFolder
from tests.vla.data.test_datasets import JOINTS, TOP, record, suggestion


@pytest.mark.parametrize(
    "names", [None, {"motors": [name[:-4] for name in JOINTS]}, [f"main_{name[:-4]}" for name in JOINTS]]
)
def test_joints_with_other_names_can_be_mapped_as_the_error_says(tmp_path, names):
    cameras = [f"--robot.driver.cameras.{name}={{width: 64, height: 64}}" for name in ("top", "wrist")]
    root = record(tmp_path / "demos", (TOP, "observation.images.wrist"), names=names, tasks=["stack"])

    def spec(*overrides):
        recipe = load_recipe("arm-so101", [f"--demos.path={root}", *cameras, *overrides])
        return robot_spec_for_demos(recipe, open_demos(RunFolder(recipe)))

    with pytest.raises(UserError, match="names differ") as error:
        spec()
    assert ("zero pose" in str(error.value)) == isinstance(names, list)
    assert list(spec(suggestion(error.value)).layout.action) == JOINTS
