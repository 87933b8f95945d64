# One simulated arm lifts a cube from anywhere on the table. Runs on a CPU.
extends: lift

robot:
  task: lift_wide
  cameras: [robot0_eye_in_hand, agentview]
  max_steps: 200

vla:
  backbone: {vision_layers: 2}

online:
  steps: 12000
