# Lift with no base, from the simulator's state (state-based), with the paper's large ensembles. Wants a GPU.
extends: lift

robot: {state_based: true, cameras: [], grip_reach: 1, noise: 0.2}
demos: {count: 20}
vla: null
residual: {horizon: 1, depth: 3}

online:
  steps: 100000
  updates_per_step: 10
  critics: 10
  critic_width: 256
  critic_depth: 3
  batch_size: 256
  bonus: 0.0025  # the paper's 0.025, where success is worth 10
  q_weight: 1
  bc_weight: 0.1
  anchor_weight: 0.1
