# What `maze --console` runs: you are the operator.
extends: maze

operator:
  type: person
  device: {type: keyboard}

robot:
  max_steps: 400

online:
  updates_per_step: 4
