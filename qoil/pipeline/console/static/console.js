// Draws what the server sends, and sends what the operator does.
import { $, element, rebuild } from "./dom.js";
import * as input from "./input.js";

const METHODS = {
  qoil: ["Q-OIL", "Two critics: one for the task, and one that also prefers what you did."],
  "one-critic": ["One critic", "A single critic that rewards takeovers, and so learns to get into trouble."],
  hil: ["HIL", "Reinforcement learning that treats your steps as ordinary data."],
};
const TONES = { operator: 880, policy: 440 };
const VERDICTS = ["success", "failure", "discard"];
const JAMMED_UPDATES = 4;

const percent = (value) => (value == null ? "-" : `${Math.round(100 * value)}%`);
const tab = (sessionStorage.tab ??= crypto.randomUUID());
let socket = null;
let view = {};
let clicked = null; // where on the floor to steer to, and how near the dot has come
let audio = null;

function connect() {
  socket = new WebSocket(`ws://${location.host}/live${location.search}&tab=${tab}`);
  socket.onmessage = ({ data }) => receive(JSON.parse(data));
  socket.onclose = () => {
    if (view.ending) return;
    view = { ...view, phase: null, inControl: false };
    setBanner("lost", "RECONNECTING", "The connection was cut, so the robot has paused. If this lasts, see the terminal.");
    drawControls();
    setTimeout(connect, 500);
  };
}

function send(message = {}) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ ...input.currentPush(heading()), ...message }));
}

function receive(message) {
  if (message.pictures) return drawPictures(message.pictures);
  const before = view;
  view = message;
  if (before.method !== view.method) drawPictures([]);
  if (before.phase === "operator" && view.phase !== "operator") clicked = null;
  if (["waiting", "paused"].includes(before.phase) && input.pushing()) steer();
  if (clicked && view.phase === "operator") followClick();
  if (audio && view.phase !== before.phase && view.phase in TONES) beep(TONES[view.phase]);
  document.body.className = view.floorSize ? "floor" : "";
  drawBanner();
  drawCameras();
  drawControls();
  drawSteering();
  drawFigures();
}

// In simulation, to steer is to take over.
function steer() {
  clicked = null;
  send(view.simulated && view.phase === "policy" ? { action: "take_over" } : {});
}

function steerTo({ offsetX, offsetY, target }) {
  if (!view.floorSize || !["policy", "operator"].includes(view.phase)) return;
  const place = [0.5 - offsetY / target.height, 0.5 - offsetX / target.width].map((share) => share * view.floorSize);
  clicked = { place, nearest: Infinity, jammed: 0 };
  send({ action: "take_over" });
}

const offsetToClick = () => clicked.place.map((value, axis) => value - view.state[axis]);

function heading() {
  if (!clicked) return null;
  const offset = offsetToClick();
  return offset.map((value) => value / Math.max(...offset.map(Math.abs), 0.5));
}

// It hands back on arrival, or at a wall: pushing against one would be learned as a correction.
function followClick() {
  const distance = Math.hypot(...offsetToClick());
  clicked.jammed = distance < clicked.nearest - 0.05 ? 0 : clicked.jammed + 1;
  clicked.nearest = Math.min(clicked.nearest, distance);
  if (distance > 0.25 && clicked.jammed < JAMMED_UPDATES) return;
  clicked = null;
  send({ action: "hand_back" });
}

function beep(frequency) {
  const tone = new OscillatorNode(audio, { frequency });
  tone.connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 0.15);
}

function setBanner(kind, title, note) {
  $("banner").className = kind;
  $("who").textContent = title;
  $("note").textContent = note;
}

function drawBanner() {
  if (view.ending) return setBanner(view.ending[0].includes("ERROR") ? "lost" : "", ...view.ending);
  const some = view.phase === "operator" && view.arms.length < view.allArms.length ? `: ${view.arms.join(" + ")}` : "";
  const title = view.phase === "operator" && !view.inControl ? "OPERATOR IN CONTROL" : view.banner;
  const hint = { waiting: "Press space to start.", paused: "Press space to go on.", held: "Press space to move the arms." };
  const note = [view.note, view.asking ? "" : hint[view.phase]].filter(Boolean).join(" ");
  setBanner(view.phase ?? "", title + some, view.inControl ? note : `View only. ${view.note}`);
}

function drawCameras() {
  const names = Object.keys(view.frames);
  rebuild("cameras", names, () =>
    names.map((name) =>
      element("figure", { className: name === "scene" ? "large" : "" },
        element("img", { alt: name, onclick: steerTo }), element("figcaption", {}, name))));
  for (const image of $("cameras").querySelectorAll("img")) {
    image.src = `data:image/jpeg;base64,${view.frames[image.alt]}`;
    if (image.naturalWidth) image.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  }
}

function drawControls() {
  const active = view.inControl && !view.ending;
  for (const button of $("controls").children) {
    const { action, arm, scores, in: phases } = button.dataset;
    const now = view.asking ? ["go", "quit", "release"].includes(action) : phases === "any" || phases.includes(view.phase);
    button.disabled = !active || !now;
    button.hidden = Boolean(
      !view.person || (arm && view.allArms.length < 2) || (scores && view.selfScored) || (action === "release" && !view.asking));
  }
  $("claim").hidden = !view.vacant || !view.person || Boolean(view.ending);
  rebuild("methods", [view.methods, view.method, active], () =>
    (view.methods ?? []).map((method) => element("button", {
      ariaPressed: String(method === view.method),
      disabled: method === view.method || !active,
      title: METHODS[method][1],
      onclick: () => send({ method }),
    }, METHODS[method][0])).concat(view.methods?.length ? element("p", { className: "hint" }, METHODS[view.method]?.[1] ?? "") : []));
}

function drawSteering() {
  const keys = view.keyboard ? input.keysFor(view.axes, view.grips) : [];
  const hints = view.floorSize ? "Steer with the arrow keys, or click a spot that the dot can reach in a straight line."
    : `${keys.map(({ key, name }) => `${key} ${name}`).join(", ")}.`;
  $("steering").textContent = view.keyboard ? `${hints} The keys f and d need Shift, unless it is paused.` : "";
  rebuild("pad", view.floorSize ? [] : keys, () =>
    (view.floorSize ? [] : keys).map(({ code, name }) => {
      const release = () => (input.release(code), send());
      const press = () => (input.press(code), steer());
      return element("button", { onpointerdown: press, onpointerup: release, onpointerleave: release, onpointercancel: release }, name);
    }));
}

function drawFigures() {
  for (const [id, text] of Object.entries({ instruction: view.instruction, last: view.last, time: view.time_left, work: view.work })) {
    $(id).textContent = text ?? "";
  }
  rebuild("stages", [view.stages, view.stage], () =>
    (view.stages.length > 1 ? view.stages : []).map((name, index) => element("li", { className: index < view.stage ? "done" : "" }, name)));
  rebuild("learning", view.learning, () => view.learning.map((line) => element("li", {}, line)));
  Object.assign($("done"), { hidden: view.share_done == null, value: view.share_done ?? 0 });
  $("intro").hidden = !view.floorSize || !view.person;
  $("gauges").hidden = Boolean(view.floorSize);
  $("training").hidden = !view.training || !(view.curve.length || view.learning.length);
  ["success", "share"].forEach((name, index) => {
    const points = view.curve.map((point) => `${(100 * point[0]) / view.curve.at(-1)[0]},${100 - 100 * point[index + 1]}`);
    $(`${name}-curve`).setAttribute("points", points.join(" "));
  });
  $("rate").textContent = view.rate ? `${view.rate.toFixed(0)} Hz` : "-";
  $("reach").textContent = percent(view.reach);
}

function drawPictures(pictures) {
  $("pictures").replaceChildren(...pictures.map(({ title, caption, png }) =>
    element("figure", {}, element("img", { alt: title, src: `data:image/png;base64,${png}` }),
      element("figcaption", {}, element("b", {}, title), caption))));
}

$("controls").onclick = ({ target }) => {
  const button = target.closest("button");
  if (button) send({ action: button.dataset.action, arm: button.dataset.arm });
};
$("claim").onclick = () => send({ claim: true });

addEventListener("keydown", (key) => {
  audio ??= new AudioContext();
  if (key.ctrlKey || key.metaKey || key.altKey) return;
  const event = view.events?.[key.key.toLowerCase()];
  const steering = view.keyboard && input.steers(key.code);
  if (event || steering) key.preventDefault();
  if (key.repeat) return;
  // The verdicts' keys lie among those that steer.
  const slip = view.keyboard && ["policy", "operator"].includes(view.phase) && VERDICTS.includes(event?.action) && !key.shiftKey;
  if (steering) {
    input.press(key.code);
    steer();
  } else if (event && !slip) send(event);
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

connect();
// Silence means that the page has hung, and the robot is held.
setInterval(() => {
  send();
  input.newGamepadActions().forEach((action) => send({ action }));
}, 40);
