# A point robot learns a maze from scratch, from its position (state-based). Add --console to steer it yourself.
instruction: Reach the green dot

robot:
  type: maze

operator:
  type: pam
  window: 9
  delta: 0.01
  takeover_steps: [5, 20]
  speed: 1
  pause_chance: 0
  noise: 0.8
  noise_memory: 0.7

vla: null

residual:
  horizon: 2
  width: 128

online:
  steps: 8000
  discount: 0.98
  updates_per_step: 1
  q_weight: 1
  q_ramp_episodes: 1
  target_rate: 0.02
  lr: 1e-3
  keep_every: 50
