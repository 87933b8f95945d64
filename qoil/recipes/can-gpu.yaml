# The recipe `can` from lerobot/smolvla_base at full size. Needs a GPU, and has not been run on one.
extends: can
robot: {image_size: 256}
vla: {pretrained: lerobot/smolvla_base}
finetune: {steps: 20000, batch_size: 64, save_every: 1000}
