// Shows the <title> of what is under the pointer, or the value of a curve there.

/** The values of a chart's curves at the point nearest to the pointer. @param {Element} plot @param {number} clientX */
function readCurves(plot, clientX) {
  /** @param {string} axis @param {number} fraction */
  const valueAt = (axis, fraction) => {
    const [low, high, logarithmic] = numbers(plot, axis);
    return logarithmic ? low * (high / low) ** fraction : low + (high - low) * fraction;
  };
  const box = plot.getBoundingClientRect();
  const wanted = (clientX - box.left) / box.width;
  const lines = [];
  for (const curve of plot.querySelectorAll(".curve")) {
    const pairs = (curve.getAttribute("d") ?? "").replaceAll("M", "").trim().split(" ");
    const points = pairs.map((pair) => pair.split(",").map((place) => Number(place) / 10000));
    const [x, y] = points.reduce((a, b) => (Math.abs(a[0] - wanted) <= Math.abs(b[0] - wanted) ? a : b));
    if (Math.abs(x - wanted) > 0.05) continue;
    if (lines.length === 0) {
      const label = plot.parentElement?.querySelector(".x-label")?.textContent ?? "";
      const place = `${Math.round(x * 10000)} `;
      const named = (plot.getAttribute("data-x-names") ?? "").split("|").find((each) => each.startsWith(place));
      lines.push(named?.slice(place.length) ?? `${label} ${Math.round(valueAt("data-x", x)).toLocaleString("en")}`);
      plot.append(
        svgElement("line", { class: "edge cursor", x1: `${100 * x}%`, x2: `${100 * x}%`, y2: box.height - 22 }),
      );
    }
    lines.push(`${curve.getAttribute("data-name")}: ${Number(valueAt("data-y", 1 - y).toPrecision(3))}`);
  }
  return lines.join("\n");
}

function addTooltips() {
  // The browser would show each <title> too, a second later.
  for (const title of document.querySelectorAll("svg title")) {
    title.parentElement?.setAttribute("data-tip", title.textContent ?? "");
    title.remove();
  }
  const tip = document.body.appendChild(
    Object.assign(document.createElement("div"), { className: "tip", hidden: true }),
  );
  const hide = () => {
    tip.hidden = true;
    document.querySelector(".cursor")?.remove();
  };
  /** @param {PointerEvent} event */
  const show = (event) => {
    hide();
    if (!(event.target instanceof Element) || (event.type === "pointermove" && event.buttons)) return;
    const chart = event.target.closest("[data-x]");
    const lane = event.target.closest("[data-lane]")?.getAttribute("data-lane");
    const text = event.target.getAttribute("data-tip") ?? (chart ? readCurves(chart, event.clientX) : "");
    if (!text) return;
    tip.textContent = lane ? `${text}\n${lane}` : text;
    tip.hidden = false;
    const above = event.clientY - tip.offsetHeight - 14;
    tip.style.left = `${clamp(event.clientX + 12, 4, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${above > 0 ? above : event.clientY + 18}px`;
  };
  document.addEventListener("pointermove", show);
  document.addEventListener("pointerdown", show);
  document.addEventListener("scroll", hide);
}

addTooltips();
