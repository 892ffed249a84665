// Evidence, painted on words and on photos.

import { data } from "./data.js";
import { faint, html, shown, signed, tint } from "./dom.js";

// Each value's attributes, where `size` gets the full colour.
export const marksOf = (values, size) =>
  Array.from(values, (one) => ({ title: shown(one), style: `background:${tint(one / size)}` }));

export function colourKey(size, units) {
  const [write, stops] = [signed(size), [-1, 0, 1].map((one) => tint(one))];
  const ramp = html("span", { class: "ramp", style: `background:linear-gradient(90deg,${stops})` });
  return faint(write(-size), ramp, write(size), units);
}

export function markedText({ words, gaps }, marks) {
  const pieces = words.map((word, i) => [gaps[i], html("span", marks[i], word)]);
  return html("p", { class: "text", dir: "auto" }, pieces, gaps[words.length]);
}

// `marks` has the attributes of a box over each patch, or nothing for one that stays bare.
export function markedPhoto(src, marks = [], grid = data.patches, frame = data.frame) {
  const boxes = marks.map((mark, place) => {
    const [down, across] = grid;
    const [top, bottom, left, right] = frame.map((one) => 100 * one);
    const [height, width] = [(bottom - top) / down, (right - left) / across];
    const corner = `top:${top + height * Math.floor(place / across)}%;left:${left + width * (place % across)}%`;
    const box = `${corner};width:${width}%;height:${height}%`;
    return mark && html("div", { ...mark, style: `${box};${mark.style ?? ""}` });
  });
  const kind = marks[0]?.style ? "photo marked" : "photo";
  return html("div", { class: kind }, html("img", { src, alt: "" }), boxes);
}
