from typing import Any

from lerobot.processor import make_default_policy_processor_steps, make_policy_processor_pipelines

from qoil.lerobot_policy.configuration_qoil import QoilConfig


def make_qoil_pre_post_processors(config: QoilConfig, **unused: Any) -> Any:
    """The VLA has its own processors, so these only add the batch dimension."""
    steps = make_default_policy_processor_steps(config)
    return make_policy_processor_pipelines([steps.add_batch_dim], [steps.to_cpu])


make_qoil_pre_post_processors_from_pretrained = make_qoil_pre_post_processors
