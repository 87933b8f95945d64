"""Where and how to compute."""

import torch


def best_device() -> torch.device:
    _use_fastest_exact_products()
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _use_fastest_exact_products() -> None:
    """On AMD's processors, oneDNN multiplies matrices twice as fast as torch's default, MKL.

    Allowing bf16 is the one way to select it. Only a processor with AMX would really round to bf16.
    """
    abilities = torch.cpu.get_capabilities()
    if abilities.get("avx512_bf16") and not abilities.get("amx_bf16"):
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"  # type: ignore[attr-defined]
