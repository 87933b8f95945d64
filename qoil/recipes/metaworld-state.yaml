# Any Meta-World task from the simulator's state, on a small MLP as base (state-based). Cheap enough for sweeps.
extends: metaworld

robot: {state_based: true, cameras: []}
vla: {state_mlp: true}
finetune: {steps: 3000, batch_size: 64}
