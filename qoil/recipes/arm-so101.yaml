# One SO-101 arm with a SpaceMouse. Needs a GPU. Has not run on real hardware.
extends: bag-so101
instruction: Put the cube in the bowl

robot:
  type: lerobot
  driver:
    type: so101_follower
    id: follower
    port: /dev/ttyACM0
    cameras:
      top: {type: opencv, index_or_path: /dev/video0, width: 640, height: 480, fps: 30}
      wrist: {type: opencv, index_or_path: /dev/video2, width: 640, height: 480, fps: 30}
  max_steps: 900
  stages: [cube grasped, cube in the bowl]
  joints:  # degrees, and 0 to 100 for the gripper
    "*": {range: [-110, 110], speed: 90, acceleration: 600, reach: 5, noise: 0.3}
    wrist_roll: {range: [-160, 160]}
    gripper: {range: [0, 100], speed: 200, acceleration: 2000, reach: 40, noise: 0, grip: [60, 0]}
  models:  # set the path of the arm's URDF
    arm: {urdf: so101.urdf, tip: gripper_frame_link}

operator:
  device: {type: spacemouse}
