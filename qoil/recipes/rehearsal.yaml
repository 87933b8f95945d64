# The bag task through the rig path: two simulated joint-space arms, and a script on two SpaceMice.
extends: bag

robot:
  type: lerobot
  driver: {type: rehearsal, task: bag, views: [robot0_eye_in_hand, robot1_eye_in_hand]}
  fps: 20
  max_steps: 900
  stages: [handle held, mouth open, first item in, second item in, bag lifted]
  joints:
    "*": {range: [-160, 160], speed: 60, acceleration: 400, reach: 20, noise: 0.2}
    "*_joint2": {range: [-100, 100]}
    "*_joint4": {range: [-175, -5]}
    "*_joint6": {range: [0, 214]}
    "*_gripper": {range: [0, 100], speed: 800, acceleration: 8000, reach: 100, noise: 0, home: 100, grip: [100, 0]}
  models:
    left: {urdf: panda, tip: tip, base: [0, -0.62, 0.112], yaw: 90}
    right: {urdf: panda, tip: tip, base: [0, 0.62, 0.112], yaw: -90}

vla:
  backbone: {chunk_size: 32}  # on the clock, a plan must outlast its own delay

operator:
  type: person
  device: {type: spacemouse, speed: 0.2}
  stand_in: {}
