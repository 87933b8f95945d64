# One simulated arm puts a square nut on a square peg. Runs on a CPU.
extends: can
instruction: Put the square nut on the square peg

robot:
  task: square
  max_steps: 240

operator:
  noise: 0.28
  demo_noise: 0.1

vla:
  backbone: {chunk_size: 16, max_action_dim: 5}

online:
  steps: 24000
