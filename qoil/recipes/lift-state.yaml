# Lift from the simulator's state, on a small MLP as base (state-based). Cheap enough for wide comparisons.
extends: lift

robot: {state_based: true, cameras: []}
demos: {count: 5}  # with more, the MLP needs no help
vla: {state_mlp: true}
finetune: {steps: 1500, batch_size: 64}
online: {steps: 10000}
