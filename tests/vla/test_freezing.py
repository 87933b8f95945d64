import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from qoil.vla.freezing import freeze


def policy_with(weight):
    policy = nn.Sequential(nn.Linear(*reversed(weight.shape)))
    policy[0].weight.data, policy.config = weight, SimpleNamespace(device="cpu", type="smolvla")
    return policy


@pytest.mark.parametrize(
    ("change", "packed"),
    [
        (lambda weight: weight.bfloat16().float(), True),
        (lambda weight: weight, False),
        (lambda weight: (1e6 * weight).bfloat16().float(), False),
    ],
    ids=["trained in 16 bits", "trained in 32 bits", "too large for 16 bits"],
)
@pytest.mark.parametrize("tokens", [1, 16, 150])
def test_weights_are_packed_only_where_that_changes_no_result(change, packed, tokens):
    torch.manual_seed(0)
    stock = policy_with(change(torch.randn(70, 600)))
    freeze(frozen := copy.deepcopy(stock))
    inputs = torch.randn(2, 600, tokens).mT
    expected = stock(inputs).detach()
    assert (frozen(inputs) - expected).norm() < 1e-6 * expected.norm()
    assert (frozen[0].weight.numel() == 0) == (packed and torch.backends.quantized.engine == "x86")
