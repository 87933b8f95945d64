# Q-OIL against HIL on state-based Lift with no base, shrunk from the paper's sizes to fit a CPU.
extends: lift-scratch

online: {steps: 10000, updates_per_step: 1, critics: 2, critic_width: 128, critic_depth: 2, batch_size: 128}

compare:
  methods: [qoil, hil]
  seeds: [1, 2, 3]
  every: 2000
  settings:
    published: {online: {preset: published}}
