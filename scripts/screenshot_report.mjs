// Makes a picture of a report or of an .svg file. Needs `npm ci`, and Chromium on the PATH or in $CHROMIUM.
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { launchChromium } from "../tests/browser/chromium.mjs";

const usage = `usage: node scripts/screenshot_report.mjs PAGE PICTURE.png [options]
  --width PIXELS      of the window (1280)
  --scale N           picture pixels for each of the window's (1)
  --dark              the dark colours
  --from SELECTOR     begin at this element, such as .timeline
  --through SELECTOR  end below this element`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    width: { type: "string", default: "1280" },
    scale: { type: "string", default: "1" },
    dark: { type: "boolean" },
    from: { type: "string" },
    through: { type: "string" },
  },
});
if (positionals.length !== 2) {
  console.error(usage);
  process.exit(2);
}

const [source, picture] = positionals;
const width = Number(values.width);
const browser = await launchChromium();
try {
  const page = await browser.newPage({
    viewport: { width, height: 800 },
    deviceScaleFactor: Number(values.scale),
    colorScheme: values.dark ? "dark" : "light",
  });
  await page.goto(pathToFileURL(resolve(source)).href);
  /** @param {string} selector */
  const boxOf = async (selector) => {
    const box = await page.locator(selector).first().boundingBox({ timeout: 5000 });
    if (!box) throw new Error(`${selector} is not shown in ${source}`);
    return box;
  };
  if (source.endsWith(".svg")) {
    await page.locator(":root").screenshot({ path: picture });
  } else {
    const margin = 12;
    const top = values.from ? Math.max(0, (await boxOf(values.from)).y - margin) : 0;
    const last = await boxOf(values.through ?? "body");
    const clip = { x: 0, y: top, width, height: last.y + last.height + margin - top };
    await page.screenshot({ path: picture, fullPage: true, clip });
  }
} finally {
  await browser.close();
}
