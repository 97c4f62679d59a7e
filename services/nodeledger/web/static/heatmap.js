// The map: a tile for each node. A filter dims tiles and never moves them.

import { el, find, hideTip, part, rem, showTip, surface } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { onPicture, picture } from "./frame.js";
import { corner, hit, pack } from "./layout.js";
import { badge, colour, onTheme } from "./states.js";
import { Painter } from "./tiles.js";
import { go, view } from "./view.js";

const DIMMED = 0.16;
const canvas = find("map", HTMLCanvasElement);
const holder = part("map-holder");

/** @type {{key: string, packing: import("./layout.js").Packing, painter: Painter} | null} */
let placed = null;

/** @param {Layout["groups"][number]} group @param {string} property */
const labelOf = (group, property) => group.label ?? `no ${property}`;

/** @param {import("./frame.js").Picture} shown @param {number} width @param {number} height @param {number} unit */
function place({ frame, layout }, width, height, unit) {
  const key = [frame.digest, frame.group, width, height, unit].join();
  if (placed?.key === key) return placed;
  const lengths = layout.groups.map((group) => labelOf(group, frame.group).length);
  const usual = lengths.sort((a, b) => a - b)[Math.floor(0.8 * lengths.length)];
  const room = frame.group === "none" ? 0 : Math.round(unit * (0.3 + 0.45 * Math.min(usual, 22)));
  const sizes = layout.groups.map((group) => group.size);
  const packing = pack(sizes, width, height, unit, room);
  const seam = Math.max(1, Math.round(packing.pitch / 9));
  placed = { key, packing, painter: new Painter(packing.pitch - seam) };
  return placed;
}

function draw() {
  if (!picture || !holder.clientWidth) return;
  canvas.hidden = !picture.count;
  if (!picture.count) return;
  const [scale, unit] = [devicePixelRatio, rem() * devicePixelRatio];
  // A margin leaves room for the ring round a selected tile.
  const margin = Math.ceil(unit / 4);
  const width = Math.floor(holder.clientWidth * scale);
  const room = Math.floor(holder.clientHeight * scale) - 2 * margin - 1;
  const { packing, painter } = place(picture, width - 2 * margin, room, unit);
  const context = surface(canvas, width, packing.height + 2 * margin);
  canvas.style.width = `${width / scale}px`;
  context.translate(margin, margin);
  drawTiles(context, picture, packing, painter);
  if (packing.label) drawLabels(context, picture, packing, unit);
  drawRing(context, picture.selected(), packing, painter.size, margin);
  canvas.ariaLabel = `A map of ${counted(picture.count, "node")}. The table shows the same.`;
}

/**
 * @param {CanvasRenderingContext2D} context @param {import("./frame.js").Picture} shown
 * @param {import("./layout.js").Packing} packing @param {Painter} painter
 */
function drawTiles(context, shown, { boxes, pitch }, painter) {
  for (const box of boxes) {
    for (let nth = 0; nth < box.size; nth++) {
      const [tile, [x, y]] = [box.first + nth, corner(box, nth, pitch)];
      context.globalAlpha = shown.matches(tile) || !shown.state(tile) ? 1 : DIMMED;
      context.drawImage(painter.sprite(shown, tile, view.colour), x, y);
    }
  }
  context.globalAlpha = 1;
}

/**
 * @param {CanvasRenderingContext2D} context @param {import("./frame.js").Picture} shown
 * @param {import("./layout.js").Packing} packing @param {number} unit
 */
function drawLabels(context, { layout, frame }, { boxes, gap }, unit) {
  context.font = `500 ${0.78 * unit}px ${getComputedStyle(canvas).fontFamily}`;
  context.fillStyle = colour("quiet");
  boxes.forEach((box, index) => {
    const whole = labelOf(layout.groups[index], frame.group);
    let [text, length] = [whole, Math.min(whole.length, Math.ceil(box.width / (0.25 * unit)))];
    while (length > 1 && context.measureText(text).width > box.width + gap / 3) {
      text = `${whole.slice(0, --length)}…`;
    }
    context.fillText(text, box.x, box.y - 0.33 * unit);
  });
}

/**
 * @param {CanvasRenderingContext2D} context @param {number} tile
 * @param {import("./layout.js").Packing} packing @param {number} size @param {number} margin
 */
function drawRing(context, tile, { boxes, pitch }, size, margin) {
  const box = boxes.findLast(({ first }) => first <= tile);
  if (!box) return;
  const [x, y] = corner(box, tile - box.first, pitch);
  context.strokeStyle = colour("text");
  context.lineWidth = margin / 2;
  context.beginPath();
  context.roundRect(x - margin / 2, y - margin / 2, size + margin, size + margin, size / 5);
  context.stroke();
}

/** @param {MouseEvent} event */
function under(event) {
  const margin = Math.ceil((rem() * devicePixelRatio) / 4);
  const [x, y] = [event.offsetX, event.offsetY].map((offset) => offset * devicePixelRatio - margin);
  return placed && hit(placed.packing, x, y);
}

canvas.addEventListener("pointermove", (event) => {
  const found = event.pointerType === "touch" ? null : under(event);
  canvas.style.cursor = found ? "pointer" : "";
  if (!found || !picture) return hideTip();
  const [node, { group }] = [picture.node(found.tile), picture.frame];
  const label = picture.layout.groups[found.group].label;
  const facts = `for ${duration(node.age)} · ${number(node.used)} of ${counted(node.cores, "core")} in use`;
  showTip(
    event,
    el("strong", {}, node.id),
    label && el("span", { class: "quiet" }, `${group} ${label}`),
    badge(node.state, node),
    node.state && el("span", { class: "quiet" }, facts),
    node.reason && el("span", {}, node.reason, node.actor && ` (${node.actor})`),
  );
});
canvas.addEventListener("pointerleave", hideTip);
canvas.addEventListener("click", (event) => {
  const found = under(event);
  if (found && picture) go(picture.opening(picture.node(found.tile)));
});

onPicture(["states", "colour", "node", "of"], draw);
onTheme(() => {
  placed = null;
  draw();
});
new ResizeObserver(draw).observe(holder);
