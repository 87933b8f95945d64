"""Where and how to compute."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def fastest_exact_products() -> Iterator[None]:
    """On AMD's processors, oneDNN multiplies matrices twice as fast as torch's default, MKL.

    Allowing bf16 is the one way to select it. Only a processor with AMX would really round to bf16.
    """
    abilities, matmul = torch.cpu.get_capabilities(), torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = matmul.fp32_precision
    if abilities.get("avx512_bf16") and not abilities.get("amx_bf16"):
        matmul.fp32_precision = "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = before
