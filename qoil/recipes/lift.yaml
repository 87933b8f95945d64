# One simulated arm lifts a cube, seen from its wrist camera. Runs on a CPU.
instruction: Lift the red cube

robot:
  type: sim
  task: lift
  cameras: [robot0_eye_in_hand]
  image_size: 64
  max_steps: 160

operator:
  type: pam

demos:
  count: 25

vla:
  backbone:
    name: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
    vision_layers: 3
    language_layers: 2
    expert_width: 0.25
    image_size: 64

finetune:
  steps: 2500

online:
  steps: 6000

evaluate:
  trials: 50
