# Two simulated arms open a bag, put two items in and lift it. Runs on a CPU.
extends: can
instruction: Put both items in the bag and lift it

robot:
  task: bag
  cameras: [robot0_eye_in_hand, robot1_eye_in_hand]
  max_steps: 380

operator:
  noise: 0.42
  demo_noise: 0.08

vla:
  backbone: {chunk_size: 16, max_action_dim: 8}

finetune:
  steps: 4500

online:
  steps: 34000
  discount: 0.995
  stage_reward: 0.5
