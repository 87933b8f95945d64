# One simulated arm puts a square nut on a square peg. Runs on a CPU.
extends: can
instruction: Put the square nut on the square peg

robot:
  task: square
  cameras: [robot0_eye_in_hand, sideview]
  max_steps: 450

online:
  steps: 24000
