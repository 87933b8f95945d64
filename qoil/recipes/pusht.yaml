# LeRobot's PushT, on its public demos, with you as the operator. Add --console. Needs the extra `pusht`.
robot:
  type: env
  env: {type: pusht}
  steer: {agent.x: [y, -12], agent.y: [x, -12]}  # pixels a step

operator:
  type: person
  device: {type: keyboard}

demos:
  path: lerobot/pusht
  keep_failures: true  # its demos stop just short of what the env calls success

vla:
  backbone: {vision_layers: 2}

finetune:
  steps: 5000

online:
  steps: 12000
