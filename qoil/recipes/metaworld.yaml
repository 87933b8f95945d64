# Any of Meta-World's 50 tasks, from two cameras. Pick one with --robot.env.task=hammer-v3. Runs on a CPU.
robot:
  type: env
  env: {type: metaworld, task: pick-place-v3}
  max_steps: demos  # twice their median length

operator:
  type: pam  # it takes over after 20 steps with no new best reward and no headway
  delta: 0.002

vla:
  backbone: {vision_layers: 2}

finetune:
  steps: 2500

online:
  steps: 24000
