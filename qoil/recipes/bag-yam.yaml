# Bag assembly on two YAM arms with two SpaceMice. Needs a GPU. UNVERIFIED: its driver could not be installed.
extends: bag-so101

robot:
  type: lerobot
  driver:
    type: bi_yam_follower
    left_arm_config: {port: can0}
    right_arm_config: {port: can1}
    cameras:
      top: &camera
        {type: opencv, index_or_path: /dev/v4l/by-path/TOP, width: 640, height: 480, fps: 30, backend: V4L2, fourcc: MJPG}
      left_wrist: {<<: *camera, index_or_path: /dev/v4l/by-path/LEFT_WRIST}
      right_wrist: {<<: *camera, index_or_path: /dev/v4l/by-path/RIGHT_WRIST}
  stages: [handle held, mouth open, first item in, second item in, bag lifted]
  joints:  # degrees, and 0 to 100 for the grippers. The driver caps speed at 17.
    "*": {speed: 17, acceleration: 120, reach: 10, noise: 0.1}
    "*_joint_1": {range: [-150, 180]}
    "*_joint_2": {range: [0, 210]}
    "*_joint_3": {range: [0, 180]}
    "*_joint_4": {range: [-97, 90]}
    "*_joint_5": {range: [-90, 90]}
    "*_joint_6": {range: [-120, 120]}
    "*_gripper": {range: [0, 100], speed: 200, acceleration: 2000, reach: 100, noise: 0, grip: [100, 0]}
  models:  # set the URDF's path, its frame between the fingers, and where each arm stands
    left: {urdf: yam.urdf, tip: tip, joints: &names [joint1, joint2, joint3, joint4, joint5, joint6], base: [0, 0.3, 0]}
    right: {urdf: yam.urdf, tip: tip, joints: *names, base: [0, -0.3, 0]}

operator:
  device:
    type: spacemouse
    paths: {left: /dev/spacemouse-left, right: /dev/spacemouse-right}  # links made by udev: see docs/rig.md
    speed: 0.08
    turn_speed: 15
