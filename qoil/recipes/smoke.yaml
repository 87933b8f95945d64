# Every stage on a shrunken model with random weights, in under a minute. It learns nothing.
extends: lift

robot:
  max_steps: 50

operator:
  window: 4
  speed: 1  # to keep the episodes short
  grip_delay: 0
  pause_chance: 0
  demo_noise: 0.1

demos:
  count: 2

vla:
  backbone: {vision_layers: 1, expert_width: 0.5, denoising_steps: 2, max_action_dim: 16, shrink: true}

finetune:
  steps: 10
  batch_size: 4
  save_every: 5

residual:
  width: 32
  components: 8

online:
  steps: 120
  demo_updates: 20
  q_ramp_episodes: 1
  critic_width: 32
  batch_size: 16

evaluate:
  trials: 2
