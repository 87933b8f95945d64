# Can with no base, from the simulator's state (state-based), with the paper's large ensembles. Wants a GPU.
extends: lift-scratch
instruction: Put the can in its bin

robot: {task: can, max_steps: 450}
