# Two simulated arms open a bag, put two items in and lift it. Runs on a CPU.
extends: can
instruction: Put both items in the bag and lift it

robot:
  task: bag
  cameras: [robot0_eye_in_hand, robot1_eye_in_hand]
  max_steps: 1000

finetune:
  steps: 4500

online:
  steps: 34000
