// The keyboard, a gamepad and clicks on the maze, as one push: a twist of six values, and a grip.

const AXIS_KEYS = {
  ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [1, 1], ArrowRight: [1, -1],
  KeyE: [2, 1], KeyC: [2, -1], Comma: [5, 1], Period: [5, -1],
};
const GRIP_KEYS = { KeyZ: "close", KeyX: "open" };
const GAMEPAD_ACTIONS = { 0: "go", 1: "pause", 2: "take_over", 3: "hand_back" };

const held = new Set();
let buttonsDown = new Set();

export const steers = (code) => code in AXIS_KEYS || code in GRIP_KEYS;
export const press = (code) => held.add(code);
export const release = (code) => held.delete(code);
export const releaseAll = () => held.clear();

const gamepad = () => (document.hasFocus() ? navigator.getGamepads().find(Boolean) : undefined);

export function currentPush(heading) {
  const twist = [...(heading ?? [0, 0]), 0, 0, 0, 0];
  let grip = null;
  for (const code of held) {
    if (code in AXIS_KEYS) twist[AXIS_KEYS[code][0]] += AXIS_KEYS[code][1];
    else grip = GRIP_KEYS[code];
  }
  const pad = gamepad();
  if (pad) {
    [[0, 1], [1, 0], [2, 3], [5, 2]].forEach(([axis, stick]) => (twist[axis] -= pad.axes[stick] ?? 0));
    grip = pad.buttons[5]?.pressed ? "close" : pad.buttons[4]?.pressed ? "open" : grip;
  }
  return { twist: twist.map((value) => Math.max(-1, Math.min(1, value))), grip };
}

export function newGamepadActions() {
  const before = buttonsDown;
  buttonsDown = new Set(Object.keys(GAMEPAD_ACTIONS).filter((index) => gamepad()?.buttons[index]?.pressed));
  return [...buttonsDown].filter((index) => !before.has(index)).map((index) => GAMEPAD_ACTIONS[index]);
}
