# Four methods on state-based Lift under each gate. Each gate takes over about a third of the base's steps.
extends: lift-state
out: runs/studies
online: {steps: 4000}

compare:
  methods: [qoil, bc-rl, hil, hg-dagger]
  seeds: [1, 2, 3]
  settings:
    default: {}
    suboptimality: {operator: {gate: suboptimality, delta: -0.02}}
    random: {operator: {gate: random, beta: 0.023}}
