// The keyboard, a gamepad and clicks on the floor, as one push: a twist of six values, and a grip.

const AXES = ["x", "y", "z", "roll", "pitch", "yaw"];
// For each key: its axis, its direction, its label and what it does.
const AXIS_KEYS = {
  ArrowUp: [0, 1, "↑", "forward"], ArrowDown: [0, -1, "↓", "back"],
  ArrowLeft: [1, 1, "←", "left"], ArrowRight: [1, -1, "→", "right"],
  KeyE: [2, 1, "e", "up"], KeyC: [2, -1, "c", "down"],
  Comma: [5, 1, "comma", "turn left"], Period: [5, -1, "full stop", "turn right"],
};
const GRIP_KEYS = { KeyZ: "close", KeyX: "open" };
const GAMEPAD_ACTIONS = { 0: "go", 1: "pause", 2: "take_over", 3: "hand_back" };

const held = new Set();
let buttonsDown = new Set();

export const steers = (code) => code in AXIS_KEYS || code in GRIP_KEYS;
export const pushing = () => held.size > 0;
export const press = (code) => held.add(code);
export const release = (code) => held.delete(code);
export const releaseAll = () => held.clear();

// Only those that this robot has.
export function keysFor(axes, grips) {
  const moves = Object.entries(AXIS_KEYS).filter(([, [axis]]) => axes.includes(AXES[axis]));
  return [
    ...moves.map(([code, [, , key, name]]) => ({ code, key, name })),
    ...Object.entries(grips ? GRIP_KEYS : {}).map(([code, name]) => ({ code, key: code.at(-1).toLowerCase(), name })),
  ];
}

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
