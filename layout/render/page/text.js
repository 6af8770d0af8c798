// Write numbers and sentences.

import { h } from "./dom.js";

/** @param {unknown[]} values */
export const tuple = (values) => `(${values.join(", ")}${values.length === 1 ? "," : ""})`;

/** @type {(count: number | bigint, noun: string) => string} */
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count == 1 ? "" : "s"}`;

/** What is between backticks is code. @param {string} text */
export const prose = (text) =>
  text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** Such as "line 3", or "line 3 of model.py". @param {Data} data @param {Place} place */
export function placeName({ files }, [file, line]) {
  const isOnlyFile = files.every((each, index) => index === file || !each.lines.length);
  return isOnlyFile ? `line ${line}` : `line ${line} of ${files[file].name}`;
}
