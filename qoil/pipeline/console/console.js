// Draws what the server sends, and sends what the operator does. Text is only ever set as text.
import * as input from "./input.js";

const METHOD_NAMES = { qoil: "Q-OIL", "one-critic": "One critic", hil: "HIL" };
const HINTS = {
  maze: "Steer with the arrow keys or click where to go. Either takes over.",
  arm: "Arrows: forward, back, left, right. e, c: up, down. Comma, full stop: turn. z, x: close, open.",
};
const TONES = { operator: 880, policy: 440 };

const $ = (id) => document.getElementById(id);
const percent = (value) => (value == null ? "-" : `${Math.round(100 * value)}%`);
const socket = new WebSocket(`ws://${location.host}/live${location.search}`);
let view = {};
let clicked = null; // where in the maze to steer to
let audio = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Rebuilding on every update would swallow clicks.
function rebuild(id, data, build) {
  if ($(id).dataset.built === JSON.stringify(data)) return;
  $(id).dataset.built = JSON.stringify(data);
  $(id).replaceChildren(...build());
}

function send(message = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ ...input.currentPush(heading()), ...message }));
}

function heading() {
  if (!clicked) return null;
  const offset = clicked.map((value, axis) => value - view.state[axis]);
  return offset.map((value) => value / Math.max(...offset.map(Math.abs), 0.5));
}

function beep(frequency) {
  const tone = new OscillatorNode(audio, { frequency });
  tone.connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 0.15);
}

function drawBanner(before) {
  $("banner").className = view.phase ?? "";
  $("who").textContent = view.banner + (view.phase === "operator" && view.arms.length < view.allArms.length ? `: ${view.arms.join(" + ")}` : "");
  const hint = view.phase === "waiting" || view.phase === "paused" || view.phase === "held" ? "Press space to go." : "";
  $("note").textContent = view.inControl ? view.note || hint : "View only: another browser holds control.";
  if (audio && view.phase !== before.phase && view.phase in TONES) beep(TONES[view.phase]);
}

function drawCameras() {
  const names = Object.keys(view.frames);
  rebuild("cameras", names, () =>
    names.map((name) => element("figure", {}, element("img", { alt: name, onclick: steerTo }), element("figcaption", {}, name))));
  [...$("cameras").querySelectorAll("img")].forEach((image) => {
    image.src = `data:image/jpeg;base64,${view.frames[image.alt]}`;
    if (image.naturalWidth) image.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  });
}

function drawControls() {
  for (const button of $("controls").children) {
    button.disabled = !view.inControl || !button.dataset.in.split(" ").includes(view.phase);
    button.hidden = Boolean(button.dataset.arm) && view.allArms.length < 2;
  }
  $("steering").textContent = view.keyboard ? HINTS[view.mazeCells ? "maze" : "arm"] : "";
  rebuild("methods", [view.methods, view.method, view.inControl], () =>
    (view.methods ?? []).map((method) => element("button", {
      ariaPressed: String(method === view.method),
      disabled: method === view.method || !view.inControl,
      onclick: () => send({ method }),
    }, METHOD_NAMES[method])));
}

function drawFigures() {
  $("instruction").textContent = view.instruction ?? "";
  rebuild("stages", [view.stages, view.stage], () =>
    view.stages.map((name, index) => element("li", { className: index < view.stage ? "done" : "" }, name)));
  const last = view.curve.at(-1) ?? [];
  $("training").hidden = view.command !== "online";
  ["success", "share"].forEach((name, index) => {
    $(name).textContent = percent(last[index + 1]);
    const points = view.curve.map((point) => `${(100 * point[0]) / last[0]},${100 - 100 * point[index + 1]}`);
    $(`${name}-curve`).setAttribute("points", points.join(" "));
  });
  $("rate").textContent = view.rate ? `${view.rate.toFixed(0)} Hz` : "-";
  $("reach").textContent = percent(view.reach);
  $("saved").textContent = view.savedAgo == null ? "-" : `${view.savedAgo.toFixed(0)} s ago`;
}

function drawPictures(pictures) {
  $("pictures").replaceChildren(...pictures.map(({ title, caption, png }) =>
    element("figure", {}, element("img", { alt: title, src: `data:image/png;base64,${png}` }),
      element("figcaption", {}, element("b", {}, title), caption))));
}

function steerTo(click) {
  if (!view.mazeCells || !["policy", "operator"].includes(view.phase)) return;
  const { offsetX, offsetY, target } = click;
  clicked = [0.5 - offsetY / target.height, 0.5 - offsetX / target.width].map((share) => share * view.mazeCells);
  send({ action: "take_over" });
}

socket.onmessage = ({ data }) => {
  const message = JSON.parse(data);
  if (message.pictures) return drawPictures(message.pictures);
  const before = view;
  view = message;
  if (before.method !== view.method) drawPictures([]);
  if (before.phase === "operator" && view.phase !== "operator") clicked = null;
  if (clicked && Math.max(...heading().map(Math.abs)) < 0.4) {
    clicked = null;
    send({ action: "hand_back" });
  }
  document.body.className = view.mazeCells ? "maze" : "";
  drawBanner(before);
  drawCameras();
  drawControls();
  drawFigures();
};

socket.onclose = () => {
  $("banner").className = "lost";
  $("who").textContent = "NOT CONNECTED";
  $("note").textContent = "The command has ended, or the connection was lost. See the terminal.";
};

$("controls").onclick = ({ target }) => {
  const button = target.closest("button");
  if (button) send({ action: button.dataset.action, arm: button.dataset.arm });
};

addEventListener("keydown", (key) => {
  audio ??= new AudioContext();
  if (key.ctrlKey || key.metaKey || key.altKey) return;
  const event = view.keys?.[key.key.toLowerCase()];
  const steering = view.keyboard && input.steers(key.code);
  if (event || steering) key.preventDefault();
  if (key.repeat) return;
  if (steering) {
    clicked = null;
    input.press(key.code);
    send(view.simulated && view.phase === "policy" ? { action: "take_over" } : {});
  } else if (event) send(event);
});

addEventListener("keyup", (key) => {
  if (key.key === " ") key.preventDefault(); // or it would click the last button used
  input.release(key.code);
  send();
});

addEventListener("blur", () => {
  input.releaseAll();
  clicked = null;
  send({ blurred: true });
});

// Silence means that the page has hung, and the robot is held.
setInterval(() => {
  send();
  input.newGamepadActions().forEach((action) => send({ action }));
}, 40);
