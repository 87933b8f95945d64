"""A device that computes on the CPU but, like a GPU, refuses to mix its tensors with the CPU's."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda:1")
# These take tensors from either side, as they do with a real GPU.
_MAY_MIX = ("__getitem__", "__setitem__", "copy_", "_has_compatible_shallow_copy_type", "__set__")


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _is_gpu(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in ("_parse_to", "device"):  # these only describe a device
            return function(*args, **kwargs)
        given = tree_leaves((args, kwargs))
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        devices = [value for value in given if _is_gpu(value) or isinstance(value, torch.device)]
        assert all(torch.device(device) == GPU for device in devices if _is_gpu(device)), "it went to another GPU"
        on_gpu = any(map(is_on_gpu, tensors))
        if function == torch.Tensor.device.__get__ and on_gpu:
            return GPU
        if name == "numpy" and on_gpu and not kwargs.get("force"):
            raise TypeError("A tensor on the GPU cannot become an array.")
        if name == "to" and len(tensors) == 2:
            on_gpu = is_on_gpu(tensors[1])
        elif on_gpu and name not in _MAY_MIX and any(each.dim() and not is_on_gpu(each) for each in tensors):
            raise RuntimeError(f"{name} was given tensors on two devices.")
        on_gpu = False if name == "cpu" else _is_gpu(devices[0]) if devices else on_gpu
        args, kwargs = tree_map(lambda value: torch.device("cpu") if _is_gpu(value) else value, (args, kwargs))
        result = function(*args, **kwargs)
        if name in ("to", "cpu") and is_on_gpu(result) != on_gpu:
            result = result.clone()
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and (
                name in ("to", "cpu") or not any(tensor is own for own in tensors)
            ):
                tensor.untyped_storage().on_gpu = on_gpu
        return result


class Generator(torch.Generator):
    """In place of torch's, which cannot be made for a GPU that is not there."""

    device = GPU

    def __new__(cls, device):
        return super().__new__(cls)
