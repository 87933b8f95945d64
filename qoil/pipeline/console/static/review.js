// Lists a run's episodes, plays one with its timeline, and mends its verdict.
import { $, element } from "./dom.js";

const FILTERS = ["group", "outcome", "stage"];
let episodes = [];
let stages = [];
let chosen = null;

async function request(path, query = {}, method = "GET") {
  const answer = await fetch(`/${path}${location.search}&${new URLSearchParams(query)}`, { method });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

const isChosen = ({ group, index }) => group === chosen?.group && index === chosen?.index;
const label = (filter, value) => (filter === "stage" ? (value ? stages[value - 1] ?? `stage ${value}` : "none") : value);

function describe({ group, index, outcome, steps, operatorSteps, mended }) {
  const help = operatorSteps && operatorSteps < steps ? `, ${operatorSteps} taken over` : "";
  return `${group} ${index}: ${outcome}${mended ? " (mended)" : ""}, ${steps} steps${help}`;
}

async function load() {
  ({ episodes, stages } = await (await request("episodes")).json());
  for (const filter of FILTERS) {
    const before = $(filter).value;
    const values = [...new Set(episodes.map((episode) => episode[filter]))].filter((value) => value != null).sort();
    $(filter).replaceChildren(new Option("any", ""), ...values.map((value) => new Option(label(filter, value), value)));
    $(filter).value = values.map(String).includes(before) ? before : "";
  }
  drawList();
}

function drawList() {
  const shown = episodes.filter((episode) => FILTERS.every((filter) => ["", String(episode[filter])].includes($(filter).value)));
  $("count").textContent = `${shown.length} of ${episodes.length} episodes`;
  $("episodes").replaceChildren(...shown.map((episode) =>
    element("button", { ariaPressed: String(isChosen(episode)), onclick: () => open(episode) }, describe(episode))));
  const episode = episodes.find(isChosen);
  if (!episode) return;
  $("title").textContent = describe(episode);
  for (const button of $("controls").children) button.disabled = !episode.mendable || button.dataset.outcome === episode.outcome;
}

async function open(episode) {
  chosen = { group: episode.group, index: episode.index };
  drawList();
  $("player").hidden = false;
  $("timeline").replaceChildren();
  $("message").textContent = "Loading...";
  scrollTo(0, 0);
  const film = await (await request("video", chosen)).blob();
  if (!isChosen(episode)) return;
  URL.revokeObjectURL($("video").src);
  Object.assign($("video"), { hidden: !film.size, src: URL.createObjectURL(film) });
  const timeline = await (await request("timeline", chosen)).json();
  if (isChosen(episode)) drawTimeline(timeline);
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function drawTimeline({ steps, takeovers, stages: marks, value, residual }) {
  const x = (step) => (100 * step) / steps;
  const upright = (at, more) => shape("line", { x1: at, x2: at, y1: 0, y2: 100, ...more });
  const curve = (values, name) =>
    shape("polyline", { class: name, points: (values ?? []).map((each, step) => `${x(step)},${100 - 100 * each}`).join(" ") });
  $("timeline").replaceChildren(
    ...takeovers.map(([start, stop]) => shape("rect", { x: x(start), width: x(stop - start), y: 0, height: 100 })),
    ...marks.map((step) => upright(x(step))),
    curve(residual, "share"), curve(value, "success"), upright(0, { id: "now" }));
  $("message").textContent = value ? "" : "There is no task critic here to give values.";
}

for (const filter of FILTERS) $(filter).onchange = drawList;
$("video").ontimeupdate = ({ target }) =>
  ["x1", "x2"].forEach((end) => $("now")?.setAttribute(end, (100 * target.currentTime) / target.duration || 0));
$("timeline").onclick = ({ clientX }) => {
  const { left, width } = $("timeline").getBoundingClientRect();
  if ($("video").duration) $("video").currentTime = ($("video").duration * (clientX - left)) / width;
};
$("controls").onclick = async ({ target }) => {
  if (!target.dataset.outcome) return;
  await request("verdict", { ...chosen, outcome: target.dataset.outcome }, "POST");
  await load();
};
addEventListener("unhandledrejection", ({ reason }) => ($("message").textContent = reason.message));
load();
