// What tooltips.js and timeline.js share. The page has all three in one script, and is whole without it.
/* exported svgElement, find, numbers, clamp */
"use strict";

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 */
function svgElement(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** @param {Element} parent @param {string} selector */
function find(parent, selector) {
  const found = parent.querySelector(selector);
  if (!found) throw new Error(`the report has no ${selector}`);
  return found;
}

/** @param {Element} element @param {string} name */
function numbers(element, name) {
  return (element.getAttribute(name) ?? "").split(" ").map(parseFloat);
}

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}
