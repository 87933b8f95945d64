# Square with no base, from the simulator's state (state-based), with the paper's large ensembles. Wants a GPU.
extends: lift-scratch
instruction: Put the square nut on the square peg

robot: {task: square, max_steps: 450}
