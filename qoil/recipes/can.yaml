# One simulated arm moves a can from one bin to another. Runs on a CPU.
extends: lift
instruction: Put the can in its bin

robot:
  task: can
  cameras: [robot0_eye_in_hand, agentview]
  max_steps: 200

operator:
  noise: 0.45
  demo_noise: 0.15

vla:
  backbone:
    vision_layers: 2

finetune:
  steps: 2500

online:
  steps: 30000
