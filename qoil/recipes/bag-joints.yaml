# The bag on two simulated joint-space arms with leaders, through the rig path, in lock-step. Runs on a CPU.
extends: bag

robot:
  type: lerobot
  driver: {type: rehearsal, task: bag, views: [robot0_eye_in_hand, robot1_eye_in_hand], lock_step: true}
  plan_delay: 4
  fps: 20
  max_steps: 1100
  stages: [handle held, mouth open, first item in, second item in, bag lifted]
  joints:  # degrees, and 0 to 100 for the grippers, with the limits of bag-so101
    "*": {range: [-160, 160], speed: 90, acceleration: 600, reach: 20, noise: 0.3}
    "*_joint2": {range: [-100, 100]}
    "*_joint4": {range: [-175, -5]}
    "*_joint6": {range: [0, 214]}
    "*_gripper": {range: [0, 100], speed: 200, acceleration: 2000, reach: 100, noise: 0, home: 100, grip: [100, 0]}

operator:
  type: person
  device: {type: leader, driver: {}}
  stand_in: {}

vla:
  backbone: {chunk_size: 24}  # a plan must outlast its own delay

finetune:
  steps: 6000

online:
  steps: 54000
