# The size of the bonus on state-based Lift, with two critics and with one.
extends: lift-state
out: runs/studies
online: {steps: 4000}

compare:
  methods: [qoil, one-critic]
  seeds: [1, 2, 3]
  settings:
    bonus-0.01: {online: {bonus: 0.01}}
    default: {}
    bonus-0.5: {online: {bonus: 0.5}}
