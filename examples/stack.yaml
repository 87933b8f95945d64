extends: can
instruction: Put the red cube on the green one
robot:
  task: examples.stack:Stack
  max_steps: 300
