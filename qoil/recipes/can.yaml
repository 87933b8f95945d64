# One simulated arm moves a can from one bin to another. Runs on a CPU.
extends: lift
instruction: Put the can in its bin

robot:
  task: can
  cameras: [robot0_eye_in_hand, agentview]
  max_steps: 450

vla:
  backbone:
    vision_layers: 2

finetune:
  steps: 2500

online:
  steps: 20000
