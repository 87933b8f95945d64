"""SmolVLA's transformer pass with the same results and less work.

The expert reads only the VLM's keys and values, so the VLM stops at its last ones, and a cross-attention layer
projects them once for all denoising steps. Images and words never attend to the state, so with a frozen VLM
no gradient runs through them.
"""

import math
from typing import Any

import torch
from torch import Tensor

ROPE_WAVELENGTH = 10_000
FEW_PIXELS = 128 * 128


class Memory(list[tuple[Tensor, Tensor]]):
    """Keys and values for each layer."""

    layers = ()  # LeRobot crops what a denoising step has added to these, and ours add nothing
    action_angles: tuple[Tensor, Tensor] | None = None  # the same for every denoising step


def make_lean(policy: Any) -> None:
    if (config := policy.config).type != "smolvla" or config.device != "cpu":  # it has been checked nowhere else
        return
    transformer = policy.model.vlm_with_expert
    if config.prefix_length <= 0 and config.use_cache and transformer.num_expert_layers == transformer.num_vlm_layers:
        transformer.forward = _Pass(transformer)
    if math.prod(config.resize_imgs_with_padding or [math.inf]) <= FEW_PIXELS:
        transformer.get_vlm_model().vision_model.set_attn_implementation("eager")


class _Pass:
    def __init__(self, transformer: Any) -> None:
        self._vlm, self._expert = transformer.get_vlm_model().text_model, transformer.lm_expert
        self._frozen, self._head_size = transformer.train_expert_only, transformer.config.text_config.head_dim
        every = transformer.self_attn_every_n_layers
        self._crosses = [
            "cross" in transformer.attention_mode and not (every > 0 and index % every == 0)
            for index in range(len(self._vlm.layers))
        ]

    def __call__(
        self, attention_mask: Tensor, position_ids: Tensor, past_key_values: Any, inputs_embeds: Any, use_cache: bool
    ) -> tuple[list[Tensor | None], Memory]:
        (prefix, actions), memory, mask = inputs_embeds, past_key_values, attention_mask[:, None]
        if prefix is not None:
            memory = self._remember(prefix, position_ids, mask)
        if actions is None:
            return [None, None], memory
        steps = actions.shape[1]
        return [None, self._act(actions, position_ids[:, -steps:], mask[..., -steps:, :], memory)], memory

    def _remember(self, prefix: Tensor, positions: Tensor, mask: Tensor) -> Memory:
        def read(tokens: Tensor, start: int, earlier: Memory | None) -> Memory:
            stop, memory = start + tokens.shape[1], Memory()
            angles = self._angles(positions[:, start:stop])
            for index, layer in enumerate(self._vlm.layers):
                normed = layer.input_layernorm(tokens)
                memory.append(self._keys_and_values(layer, normed, angles, earlier[index] if earlier else None))
                if layer is not self._vlm.layers[-1]:
                    tokens = self._attend(layer, tokens, normed, angles, memory[-1], mask[..., start:stop, :stop])
            return memory

        if self._frozen and prefix.requires_grad:  # the state is the last token
            memory = read(prefix[:, -1:], prefix.shape[1] - 1, read(prefix[:, :-1].detach(), 0, None))
        else:
            memory = read(prefix, 0, None)
        for index, layer in enumerate(self._expert.layers):
            if self._crosses[index]:
                keys, values = (heads.transpose(1, 2).flatten(2) for heads in memory[index])
                memory[index] = self._heads(layer.self_attn.k_proj(keys)), self._heads(layer.self_attn.v_proj(values))
        return memory

    def _act(self, tokens: Tensor, positions: Tensor, mask: Tensor, memory: Memory) -> Tensor:
        if memory.action_angles is None:
            memory.action_angles = self._angles(positions), self._angles(positions - positions[:, :1])
        angles, from_zero = memory.action_angles
        for layer, crosses, remembered in zip(self._expert.layers, self._crosses, memory, strict=True):
            normed = layer.input_layernorm(tokens)
            if crosses:
                tokens = self._attend(layer, tokens, normed, from_zero, remembered, mask[..., : -tokens.shape[1]])
            else:
                seen = self._keys_and_values(layer, normed, angles, remembered)
                tokens = self._attend(layer, tokens, normed, angles, seen, mask)
        return self._expert.norm(tokens)

    def _keys_and_values(
        self, layer: Any, normed: Tensor, angles: Tensor, earlier: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        keys = _rotate(self._heads(layer.self_attn.k_proj(normed)), angles)
        values = self._heads(layer.self_attn.v_proj(normed))
        return (torch.cat([earlier[0], keys], 2), torch.cat([earlier[1], values], 2)) if earlier else (keys, values)

    def _attend(
        self, layer: Any, tokens: Tensor, normed: Tensor, angles: Tensor, seen: tuple[Tensor, Tensor], mask: Tensor
    ) -> Tensor:
        queries = _rotate(self._heads(layer.self_attn.q_proj(normed)), angles)
        # On so few tokens, two plain products beat the fused kernel.
        keys, values = seen
        grouped = queries.reshape(*keys.shape[:2], -1, self._head_size) * self._head_size**-0.5
        scores = (grouped @ keys.mT).view(*queries.shape[:3], -1)
        shares = scores.where(mask, torch.finfo(scores.dtype).min).softmax(-1)
        attended = (shares.view(*grouped.shape[:3], -1) @ values).view_as(queries)
        tokens = tokens + layer.self_attn.o_proj(attended.transpose(1, 2).flatten(2))
        return tokens + layer.mlp(layer.post_attention_layernorm(tokens))

    def _heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (-1, self._head_size)).transpose(1, 2)

    def _angles(self, positions: Tensor) -> Tensor:
        """The cosines and signed sines of rotary position embedding."""
        exponents = torch.arange(0, self._head_size, 2, device=positions.device) / self._head_size
        radians = positions[:, None, :, None] / ROPE_WAVELENGTH**exponents
        radians = torch.cat([-radians, radians], -1)
        return torch.stack([radians.cos(), radians.sin()])


def _rotate(heads: Tensor, angles: Tensor) -> Tensor:
    return torch.addcmul(heads * angles[0], heads.roll(heads.shape[-1] // 2, -1), angles[1]).to(heads.dtype)
