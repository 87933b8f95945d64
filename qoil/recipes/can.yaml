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

residual:
  components: 192

online:
  steps: 20000
  feature_noise: 0.5
  bc_weight: 10  # on a long task the critics' early errors would otherwise drown the operator
  anchor_weight: 5
