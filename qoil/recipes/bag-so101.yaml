# Bag assembly on two SO-101 arms with two leaders. Needs a GPU. Has not run on real hardware.
instruction: Put both items in the bag and lift it

robot:
  type: lerobot
  driver:
    type: bi_so_follower
    id: follower
    left_arm_config: {port: /dev/ttyACM0}
    right_arm_config: {port: /dev/ttyACM1}
    cameras:
      top: {type: opencv, index_or_path: /dev/video0, width: 640, height: 480, fps: 30}
      left_wrist: {type: opencv, index_or_path: /dev/video2, width: 640, height: 480, fps: 30}
      right_wrist: {type: opencv, index_or_path: /dev/video4, width: 640, height: 480, fps: 30}
  fps: 30
  max_steps: 1800
  stages: [handle held, mouth open, first item in, second item in, bag lifted]
  joints:  # degrees, and 0 to 100 for the grippers
    "*": {range: [-110, 110], speed: 90, acceleration: 600, reach: 5, noise: 0.3}
    "*_wrist_roll": {range: [-160, 160]}
    "*_gripper": {range: [0, 100], speed: 200, acceleration: 2000, reach: 40, noise: 0, grip: [60, 0]}

operator:
  type: person
  device:
    type: leader
    driver:
      type: bi_so_leader
      id: leader
      left_arm_config: {port: /dev/ttyACM2}
      right_arm_config: {port: /dev/ttyACM3}

vla:
  pretrained: lerobot/smolvla_base

finetune:
  steps: 20000
  batch_size: 64
  save_every: 1000

residual:
  components: 192

online:
  steps: 54000  # half an hour of motion
  updates_per_step: 2
  discount: 0.998
  stage_reward: 0.5
  bc_weight: 10
  anchor_weight: 5
  keep_every: 5

evaluate:
  trials: 20
