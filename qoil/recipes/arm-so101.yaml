# One SO-101 arm with a SpaceMouse. Needs a GPU. Has not run on real hardware.
extends: bag-so101
instruction: Put the cube in the bowl

robot:
  type: lerobot
  driver:
    type: so101_follower
    id: follower
    port: /dev/serial/by-id/FOLLOWER
    cameras:
      top: &camera
        {type: opencv, index_or_path: /dev/v4l/by-path/TOP, width: 640, height: 480, fps: 30, backend: V4L2, fourcc: MJPG}
      wrist: {<<: *camera, index_or_path: /dev/v4l/by-path/WRIST}
  max_steps: 900
  stages: [cube grasped, cube in the bowl]
  joints:  # degrees, and 0 to 100 for the gripper
    "*": {range: [-110, 110], speed: 90, acceleration: 600, reach: 20, noise: 0.3}
    wrist_roll: {range: [-160, 160]}
    gripper: {range: [0, 100], speed: 200, acceleration: 2000, reach: 100, noise: 0, grip: [60, 0]}
  models:
    arm: {urdf: so101, tip: tip}

operator:
  device: {type: spacemouse}
  pedals: null
