# Lift through the rig path: a simulated arm on the wall clock, and a script on a SpaceMouse.
extends: lift

robot:
  type: lerobot
  driver: {type: rehearsal, task: lift, joint_space: false}
  units: other
  fps: 20
  max_steps: 150
  stages: [cube grasped, cube lifted]
  joints:
    "*.vel": {range: [-1, 1], speed: 20, acceleration: 400, reach: 1, noise: 0.04}
    x: {axis: x}
    y: {axis: y}
    z: {axis: z}
    gripper: {range: [0, 100], speed: 2000, acceleration: 40000, reach: 100, noise: 0, home: 100, grip: [100, 0]}

operator:
  type: person
  device: {type: spacemouse}
  stand_in: {}
