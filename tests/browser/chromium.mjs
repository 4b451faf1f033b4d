// Starts the system's Chromium. Nothing is downloaded.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Its path, from $CHROMIUM or the PATH. */
export function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  return (process.env.CHROMIUM ? [process.env.CHROMIUM] : candidates).find((path) => existsSync(path));
}

export async function launchChromium() {
  const executablePath = findChromium();
  if (!executablePath) throw new Error("Chromium is not on the PATH; install it, or name it in $CHROMIUM");
  const { chromium } = await import("playwright-core");
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"];
  return chromium.launch({ executablePath, args: ["--disable-gpu", ...quiet] });
}
