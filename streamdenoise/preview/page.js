// Everything from the file enters the page through textContent or Option, so it stays text.
const element = (id) => document.getElementById(id);
const facts = JSON.parse(element("facts").textContent);
const REMOVED_GAIN = 4;
const pan = { x: 0, y: 0 };
let paintings = 0;

const clock = (seconds) =>
  `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;
const model = () => facts.models[element("model").selectedIndex];

function fill(id, labels, chosen = 0) {
  element(id).replaceChildren(...labels.map((label) => new Option(label)));
  element(id).selectedIndex = chosen;
}

function offerStrengths(wanted) {
  const values = model().strengths.map((strength) => strength.value);
  fill("strength", values, values.indexOf(values.includes(wanted) ? wanted : 1));
}

async function pixelsOf(address) {
  const image = Object.assign(new Image(), { src: address });
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, image.width, image.height);
}

async function paint() {
  const painting = ++paintings;
  const moment = element("moment").selectedIndex;
  const strength = model().strengths[element("strength").selectedIndex];
  const showRemoved = element("removed").checked;
  const [before, after] = await Promise.all([
    pixelsOf(facts.moments[moment].picture),
    pixelsOf(model().results[moment][Math.max(strength.value, 1)]),
  ]);
  if (painting !== paintings) return;
  const share = Math.min(strength.value, 1);
  const gamma = 1 / element("lift").value;
  const lifted = Uint8ClampedArray.from({ length: 256 }, (_, level) => 255 * (level / 255) ** gamma);
  for (let i = 0; i < before.data.length; i++) {
    if (i % 4 === 3) continue;
    const removed = (before.data[i] - after.data[i]) * share;
    after.data[i] = showRemoved
      ? 128 + REMOVED_GAIN * removed
      : lifted[Math.round(before.data[i] - removed)];
    before.data[i] = lifted[before.data[i]];
  }
  for (const [id, pixels] of Object.entries({ before, after })) {
    const canvas = Object.assign(element(id), { width: pixels.width, height: pixels.height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
  }
  element("right-label").textContent = showRemoved ? `Removed, ×${REMOVED_GAIN}` : "After";
  element("command").textContent = strength.command;
  element("estimate").textContent = `This would take roughly ${model().time} on the machine that made this page.`;
  element("hint").textContent = model().cropped
    ? `${model().name} is slow here, so only the centre of the picture is denoised. Zoom in to judge it.`
    : "Drag the line to compare. When zoomed in, drag the picture to move around.";
  document.body.dataset.paintings = painting;
}

function place() {
  const zoom = Number(element("zoom").value);
  const wipe = element("wipe").value;
  const limit = (1 - 1 / zoom) / 2;
  for (const axis of ["x", "y"]) pan[axis] = Math.max(-limit, Math.min(limit, pan[axis]));
  for (const id of ["before", "after"]) {
    element(id).style.transform = `scale(${zoom}) translate(${pan.x * 100}%, ${pan.y * 100}%)`;
  }
  element("stage").classList.toggle("zoomed", zoom > 1);
  element("left").style.clipPath = `inset(0 ${100 - wipe}% 0 0)`;
  element("divider").style.left = `${wipe}%`;
}

function drag(start) {
  const stage = element("stage");
  const box = stage.getBoundingClientRect();
  const zoom = Number(element("zoom").value);
  const wiping = zoom === 1 || start.target === element("divider");
  let last = start;
  stage.setPointerCapture(start.pointerId);
  stage.onpointermove = (event) => {
    if (wiping) {
      element("wipe").value = (100 * (event.clientX - box.left)) / box.width;
    } else {
      pan.x += (event.clientX - last.clientX) / box.width / zoom;
      pan.y += (event.clientY - last.clientY) / box.height / zoom;
    }
    last = event;
    place();
  };
  stage.onpointermove(start);
  stage.onlostpointercapture = () => (stage.onpointermove = null);
}

function plot() {
  const add = (tag, attributes, text = "") => {
    const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
    return element("plot").appendChild(shape);
  };
  const top = 2 * Math.ceil(Math.max(1, ...facts.noise.map(([, sigma]) => sigma)) * 0.55);
  const x = (seconds) => 40 + (1160 * seconds) / (facts.seconds || 1);
  const y = (sigma) => 125 - (115 * sigma) / top;
  for (const share of [0, 0.5, 1]) {
    add("line", { x1: 40, x2: 1200, y1: y(share * top), y2: y(share * top), stroke: "#333a41" });
    add("text", { x: 32, y: y(share * top) + 4, "text-anchor": "end" }, share * top);
    const time = share * facts.seconds;
    add("text", { x: x(time), y: 145, "text-anchor": "middle" }, clock(time));
  }
  const points = facts.noise.map(([seconds, sigma]) => [x(seconds), y(sigma)]);
  add("polyline", { points: points.join(" "), fill: "none", stroke: "#6cb6ff", "stroke-width": 2 });
  for (const [cx, cy] of points) add("circle", { cx, cy, r: 3, fill: "#6cb6ff" });
}

document.title = `${facts.name}: ${document.title}`;
element("name").textContent = facts.name;
element("summary").textContent = facts.summary;
for (const [key, value] of Object.entries(facts.tags)) {
  element("tags").append(
    Object.assign(document.createElement("dt"), { textContent: `${key}:` }),
    Object.assign(document.createElement("dd"), { textContent: value }),
  );
}
element("stage").style.aspectRatio = facts.aspect;
element("stage").style.maxWidth = `${72 * facts.aspect}vh`;
element("stage").onpointerdown = drag;
fill("moment", facts.moments.map((moment) => clock(moment.seconds)));
fill("model", facts.models.map((each) => each.name));
offerStrengths(facts.strength);
element("controls").oninput = element("controls").onchange = ({ target }) => {
  if (target.id === "model") offerStrengths(Number(element("strength").value));
  if (target.id === "wipe" || target.id === "zoom") place();
  else paint();
};
place();
paint();
plot();
