# All nine methods on state-based Lift, as published and with our additions.
extends: lift-state
out: runs/studies  # the studies share their demos, their base and the runs that they have in common
online: {steps: 4000}

compare:
  methods: [qoil, qoil-no-bc, one-critic, bc-rl, hil, hg-dagger, sirius, pvp, rlif]
  seeds: [1, 2, 3]
  settings:
    default: {}
    published: {online: {preset: published}, robot: {reach: 0.5}}
