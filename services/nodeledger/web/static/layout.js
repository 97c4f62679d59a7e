// Packing groups of tiles into the map. Sizes are in device pixels, so that tiles stay sharp.

/** @typedef {{x: number, y: number, columns: number, width: number, first: number, size: number}} Box */
/** @typedef {{pitch: number, label: number, gap: number, boxes: Box[], height: number}} Packing */

const MAX_ROWS = 48;

/**
 * The largest tiles that show every node at once. Labels go before tiles become too small to
 * read, unless the groups are so few that scrolling is the better loss.
 * @param {number[]} sizes The tiles in each group.
 * @param {number} width @param {number} height
 * @param {number} unit The size of the page's text.
 * @param {number} labelWidth The room that a label needs, or 0 for none.
 * @returns {Packing}
 */
export function pack(sizes, width, height, unit, labelWidth) {
  const area = (width * height) / sizes.reduce((sum, size) => sum + size, 0);
  const largest = Math.floor(Math.min(3.4 * unit, Math.sqrt(area)));
  /** @param {number} smallest @param {number} room */
  const search = (smallest, room) => {
    for (let pitch = Math.max(largest, smallest); ; pitch--) {
      const packing = best(sizes, width, pitch, unit, room);
      if (packing.height <= height || pitch <= smallest) return packing;
    }
  };
  const labelled = search(Math.round(0.4 * unit), labelWidth);
  const fits = labelled.height <= height || (labelWidth && sizes.length <= 40);
  return fits ? labelled : search(Math.round(0.28 * unit), 0);
}

/** The lowest packing at one size of tile.
 * @param {number[]} sizes @param {number} width @param {number} pitch @param {number} unit @param {number} labelWidth */
function best(sizes, width, pitch, unit, labelWidth) {
  const label = labelWidth ? Math.round(1.25 * unit) : 0;
  const gap = Math.round(label ? Math.min(unit, 0.4 * unit + pitch / 4) : pitch / 2);
  const most = Math.min(
    MAX_ROWS,
    Math.ceil(1.5 * Math.sqrt(sizes.reduce((a, b) => Math.max(a, b), 1))),
  );
  let lowest = shelve(sizes, width, 1, { pitch, label, gap }, labelWidth);
  for (let rows = 2; rows <= most; rows++) {
    const packing = shelve(sizes, width, rows, { pitch, label, gap }, labelWidth);
    if (packing.height <= lowest.height) lowest = packing;
  }
  return lowest;
}

/** Boxes of so many rows, set like words in lines.
 * @param {number[]} sizes @param {number} width @param {number} rows
 * @param {{pitch: number, label: number, gap: number}} measures @param {number} labelWidth
 * @returns {Packing} */
function shelve(sizes, width, rows, { pitch, label, gap }, labelWidth) {
  const [fewest, widest] = [Math.ceil(labelWidth / pitch), Math.max(1, Math.floor(width / pitch))];
  const boxes = [];
  let [x, y, bottom, first] = [0, 0, 0, 0];
  for (const size of sizes) {
    const columns = Math.min(widest, Math.max(Math.ceil(size / rows), Math.min(size, fewest)));
    const room = Math.max(columns * pitch, labelWidth);
    if (x && x + room > width) [x, y] = [0, bottom + Math.round(label ? gap / 2 : gap)];
    boxes.push({ x, y: y + label, columns, width: room, first, size });
    bottom = Math.max(bottom, y + label + Math.ceil(size / columns) * pitch);
    x += room + gap;
    first += size;
  }
  return { pitch, label, gap, boxes, height: bottom };
}

/** The corner of a box's nth tile. @param {Box} box @param {number} nth @param {number} pitch */
export function corner(box, nth, pitch) {
  return [box.x + (nth % box.columns) * pitch, box.y + Math.floor(nth / box.columns) * pitch];
}

/** The group and the tile at a point. @param {Packing} packing @param {number} x @param {number} y */
export function hit({ boxes, pitch }, x, y) {
  for (const [group, box] of boxes.entries()) {
    const [column, row] = [Math.floor((x - box.x) / pitch), Math.floor((y - box.y) / pitch)];
    const nth = row * box.columns + column;
    if (column >= 0 && column < box.columns && row >= 0 && nth < box.size) {
      return { group, tile: box.first + nth };
    }
  }
  return null;
}
