# Bag assembly on two SO-101 arms with two leaders. Needs a GPU. Has not run on real hardware.
# Replace each device name in capitals with your own. Names in these folders survive a restart.
instruction: Put both items in the bag and lift it

robot:
  type: lerobot
  driver:
    type: bi_so_follower
    id: follower
    left_arm_config: {port: /dev/serial/by-id/LEFT_FOLLOWER}
    right_arm_config: {port: /dev/serial/by-id/RIGHT_FOLLOWER}
    cameras:
      top: &camera
        {type: opencv, index_or_path: /dev/v4l/by-path/TOP, width: 640, height: 480, fps: 30, backend: V4L2, fourcc: MJPG}
      left_wrist: {<<: *camera, index_or_path: /dev/v4l/by-path/LEFT_WRIST}
      right_wrist: {<<: *camera, index_or_path: /dev/v4l/by-path/RIGHT_WRIST}
  fps: 30
  max_steps: 1800
  stages: [handle held, mouth open, first item in, second item in, bag lifted]
  joints:  # degrees, and 0 to 100 for the grippers
    "*": {range: [-110, 110], speed: 90, acceleration: 600, reach: 20, noise: 0.3}
    "*_wrist_roll": {range: [-160, 160]}
    "*_gripper": {range: [0, 100], speed: 200, acceleration: 2000, reach: 100, noise: 0, grip: [60, 0]}

operator:
  type: person
  device:
    type: leader
    driver:
      type: bi_so_leader
      id: leader
      left_arm_config: {port: /dev/serial/by-id/LEFT_LEADER}
      right_arm_config: {port: /dev/serial/by-id/RIGHT_LEADER}
  pedals: {path: /dev/input/by-id/PEDALS}  # both hands are on the leaders

vla:
  pretrained: lerobot/smolvla_base

finetune:
  steps: 20000
  batch_size: 64
  save_every: 1000

online:
  steps: 54000  # half an hour of motion
  keep_every: 5

evaluate:
  trials: 20
