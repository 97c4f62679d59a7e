// Painting one tile. Each colour has a second sign: a stroke, or the height of a fill.

import { surface } from "./dom.js";
import { DAY, HOUR } from "./format.js";
import { CORE_STATES, colour, SIGNS } from "./states.js";

/** @type {[seconds: number, label: string][]} Time in state, from the newest. */
export const AGES = [
  [HOUR / 6, "under 10 min"],
  [HOUR, "under 1 h"],
  [DAY, "under 1 d"],
  [7 * DAY, "under 7 d"],
  [30 * DAY, "under 30 d"],
  [Number.POSITIVE_INFINITY, "longer"],
];

/** Paints tiles of one size in one theme. Tiles that look alike are drawn once, and copied. */
export class Painter {
  /** @type {Map<string, HTMLCanvasElement>} */
  #sprites = new Map();

  /** @param {number} size */
  constructor(size) {
    this.size = size;
  }

  /** @param {import("./frame.js").Picture} picture @param {number} tile @param {string} mode */
  sprite(picture, tile, mode) {
    const state = picture.state(tile);
    if (!state) return this.#cached("absent", [["absent", 1]], "");
    if (mode === "cores") return this.#cores(picture, tile, state);
    if (mode !== "age") return this.#cached(state, [[state, 1]], SIGNS[state]);
    const age = picture.age(tile);
    const bin = AGES.findIndex(([limit]) => age < limit);
    /** @type {[string, number][]} */
    const layers = [
      ["age-ground", 1],
      [`age-${bin}`, 1 - bin / AGES.length],
    ];
    return this.#cached(`${state} ${bin}`, layers, SIGNS[state], "text");
  }

  /** @param {import("./frame.js").Picture} picture @param {number} tile @param {NodeState} state */
  #cores(picture, tile, state) {
    const counts = CORE_STATES.map((name) => picture.frame.tiles.cores[name][tile]);
    let left = counts.reduce((sum, count) => sum + count);
    const [total, steps] = [left, Math.min(this.size, 24)];
    /** @type {[string, number][]} */
    const layers = total ? [] : [["offline", 1]];
    for (let index = counts.length - 1; index >= 0; left -= counts[index--]) {
      if (counts[index])
        layers.push([CORE_STATES[index], Math.ceil((steps * left) / total) / steps]);
    }
    return this.#cached(`${state} ${layers}`, layers, SIGNS[state], "text");
  }

  /** @param {string} key @param {[string, number][]} layers Colours, each filled up to a share. @param {string} sign */
  #cached(key, layers, sign, ink = "sign") {
    const sprite = this.#sprites.get(key) ?? this.#draw(layers, sign, ink);
    this.#sprites.set(key, sprite);
    return sprite;
  }

  /** @param {[string, number][]} layers @param {string} sign @param {string} ink */
  #draw(layers, sign, ink) {
    const [canvas, { size }] = [document.createElement("canvas"), this];
    const context = surface(canvas, size, size);
    context.roundRect(0, 0, size, size, size < 8 ? 0 : size / 6);
    context.clip();
    for (const [name, share] of layers) {
      context.fillStyle = colour(name);
      context.fillRect(0, size - Math.round(share * size), size, size);
    }
    context.scale(size / 16, size / 16);
    context.strokeStyle = colour(ink);
    context.lineWidth = size > 28 ? 1.6 : 2.1;
    context.lineCap = context.lineJoin = "round";
    context.stroke(new Path2D(sign));
    return canvas;
  }
}
