# LeRobot's two-armed ALOHA cube transfer, on its public demos, with you as the operator. Needs the extra `aloha`.
robot:
  type: env
  env: {type: aloha, task: AlohaTransferCube-v0}
  names: [
    left_waist, left_shoulder, left_elbow, left_forearm_roll, left_wrist_angle, left_wrist_rotate, left_gripper,
    right_waist, right_shoulder, right_elbow, right_forearm_roll, right_wrist_angle, right_wrist_rotate, right_gripper,
  ]
  range: [-3.2, 3.2]  # radians. The env declares -1 to 1, and starts outside that
  reach: 0.2
  noise: 0.005
  steer:  # each push jogs one joint, in radians a step
    left_waist: [y, 0.005]
    left_shoulder: [x, 0.005]
    left_elbow: [z, -0.005]
    left_wrist_angle: [yaw, 0.01]
    right_waist: [y, 0.005]
    right_shoulder: [x, 0.005]
    right_elbow: [z, -0.005]
    right_wrist_angle: [yaw, 0.01]
  grips: {left_gripper: [1, 0], right_gripper: [1, 0]}

operator:
  type: person
  device: {type: keyboard}

demos:
  path: lerobot/aloha_sim_transfer_cube_human

vla:
  backbone: {vision_layers: 2, image_size: 128, chunk_size: 32}

finetune:
  steps: 5000

online:
  steps: 20000
