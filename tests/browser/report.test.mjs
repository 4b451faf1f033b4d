// Opens reports of real runs in headless Chromium, as a reader would.
import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { findChromium, launchChromium } from "./chromium.mjs";
import { hostileName, makeReports } from "./reports.mjs";

/** @typedef {import("playwright-core").Page} Page */

if (!findChromium() || !existsSync(new URL("../../node_modules/playwright-core", import.meta.url))) {
  console.log("Skipped: this needs Chromium, and `npm ci` for its driver.");
  process.exit(77);
}

const folder = mkdtempSync(join(tmpdir(), "lockstep-browser-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
const reports = makeReports(folder);
const browser = await launchChromium();
after(() => browser.close());

const firstStepShown = ".stretch:not([hidden]) rect.step";
const desktop = { width: 1280, height: 800 };
const phone = { width: 390, height: 800 };

/**
 * Fails if the page logs anything, throws, opens a dialog or asks for any other resource.
 * @param {string} path
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} use
 */
async function visit(path, options, use) {
  const page = await browser.newPage({ viewport: desktop, offline: true, ...options });
  const address = pathToFileURL(path).href;
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url() === address || complaints.push(`asked for ${request.url()}`));
  page.on("dialog", (dialog) => complaints.push("opened a dialog") && dialog.dismiss());
  await page.goto(address);
  await use(page);
  await page.close();
  assert.deepEqual(complaints, []);
}

/** Runs in the page, with everything unfolded. */
async function findLayoutFaults() {
  for (const details of document.querySelectorAll("details")) details.open = true;
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  const { scrollWidth, clientWidth } = document.documentElement;
  const faults = scrollWidth > clientWidth ? [`the page is ${scrollWidth} px wide`] : [];
  for (const plot of document.querySelectorAll(".plot")) {
    const labels = [...plot.querySelectorAll("text")].map((text) => ({
      text: text.textContent,
      box: text.getBoundingClientRect(),
    }));
    const shown = labels.filter(({ box }) => box.width > 0);
    for (const [index, { text, box }] of shown.entries()) {
      if (box.height < 12) faults.push(`"${text}" is too small`);
      if (box.left < 0 || box.right > clientWidth) faults.push(`"${text}" is off the page`);
      const crossed = shown.slice(0, index).find(({ box: other }) => {
        const across = Math.min(box.right, other.right) - Math.max(box.left, other.left);
        return across > 1 && Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > 3;
      });
      if (crossed) faults.push(`"${text}" overlaps "${crossed.text}"`);
    }
  }
  return faults;
}

/** Where the timeline's first step lies on the screen. @param {Page} page */
function firstStep(page) {
  return page
    .locator(firstStepShown)
    .first()
    .evaluate((rect) => {
      const { x, width } = rect.getBoundingClientRect();
      return { x, width };
    });
}

/** The middle of the timeline, once it is on the screen. @param {Page} page */
async function reachTimeline(page) {
  const plot = page.locator(".stretch:not([hidden]) .plot");
  await plot.scrollIntoViewIfNeeded();
  const box = await plot.boundingBox();
  assert(box);
  return { x: Math.round(box.x + box.width / 2), y: Math.round(box.y + box.height / 2) };
}

/** @param {number} actual @param {number} expected */
function assertNear(actual, expected) {
  assert(Math.abs(actual - expected) <= 1 + 0.01 * Math.abs(expected), `${actual} is not ${expected}`);
}

for (const [name, path] of Object.entries(reports)) {
  test(`${name}: fits a desktop and a phone, and names stay text`, () =>
    visit(path, {}, async (page) => {
      assert((await page.locator(".plot text:visible").count()) > 0, "nothing is drawn");
      for (const viewport of [desktop, phone]) {
        await page.setViewportSize(viewport);
        assert.deepEqual(await page.evaluate(findLayoutFaults), [], `at ${viewport.width} px`);
      }
      assert.equal(await page.locator("img, main script").count(), 0);
      assert.equal((await page.locator("main").textContent())?.includes(hostileName), name.startsWith("hostile"));
    }));
}

test("reads with scripts off, and in the dark", () =>
  visit(reports.straggler, { javaScriptEnabled: false, colorScheme: "dark" }, async (page) => {
    assert.match(await page.locator("h1").innerText(), /\w/);
    // Which findings a run has depends on the machine's load, so the run's own summary says what to expect.
    /** @type {{findings: {evidence: string}[]}} */
    const { findings } = JSON.parse(readFileSync(join(dirname(reports.straggler), "summary.json"), "utf8"));
    assert.deepEqual(
      await page.locator(".finding dd:first-of-type").allTextContents(),
      findings.map(({ evidence }) => evidence),
    );
    assert.equal(await page.locator(".stretch:not([hidden]) .labels .step").count(), 3);
    assert.equal(await page.locator("button:visible").count(), 0);
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(16, 19, 24)");
  }));

test("the timeline zooms and pans by button, mouse and key", () =>
  visit(reports.straggler, {}, async (page) => {
    const opening = await firstStep(page);
    await page.getByRole("button", { name: "Zoom in" }).click();
    assertNear((await firstStep(page)).width, 2 * opening.width);

    const { x, y } = await reachTimeline(page);
    const before = await firstStep(page);
    await page.mouse.move(x, y);
    await page.mouse.down();
    await page.mouse.move(x - 100, y);
    await page.mouse.up();
    assertNear((await firstStep(page)).x - before.x, -100);

    await page.keyboard.down("Control");
    await page.mouse.wheel(0, -100);
    await page.keyboard.up("Control");
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
    const zoomed = await firstStep(page);
    assert(zoomed.width > 1.2 * before.width);
    // What was under the pointer still is.
    assertNear(x - 100 - zoomed.x, ((x - before.x) * zoomed.width) / before.width);

    await page.keyboard.press("0");
    assertNear((await firstStep(page)).x, opening.x);
    await page.getByRole("button", { name: "All" }).click();
    assert((await firstStep(page)).width < opening.width);
    await page.locator(".stretch:not([hidden]) [aria-pressed=false]").click();
    assert.match((await page.locator(firstStepShown).first().getAttribute("data-tip")) ?? "", /^step 11:/);
  }));

test("a pinch zooms the timeline on a phone", () =>
  visit(reports.straggler, { viewport: phone, hasTouch: true }, async (page) => {
    const { x, y } = await reachTimeline(page);
    const opening = await firstStep(page);
    const session = await page.context().newCDPSession(page);
    /** @param {number} gap */
    const fingers = (gap) => [-gap, gap].map((offset, id) => ({ x: x + offset, y, id }));
    await session.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: fingers(30) });
    await session.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: fingers(90) });
    await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    assertNear((await firstStep(page)).width, 3 * opening.width);
  }));

test("bars and curves have tooltips", () =>
  visit(reports.rehearsal, {}, async (page) => {
    await page.locator(".plot rect.exchange").first().hover();
    assert.match(await page.locator(".tip").innerText(), /^exchange \(modelled\): .* of the step/);
    await page.getByRole("img", { name: "Training loss" }).hover();
    assert.match(await page.locator(".tip").innerText(), /^step \d+\nloss: \d/);
  }));

test("a forecast's tooltip has the time, the forecast and the truth", () =>
  visit(reports.model, {}, async (page) => {
    await page.getByRole("img", { name: "north: Forecast against truth" }).hover();
    assert.match(await page.locator(".tip").innerText(), /^2024-\d\d-\d\d\nforecast: \d.*\ntruth: \d/);
  }));
