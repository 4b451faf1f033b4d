// Makes the reports that the browser tests open, with the built programs.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** It would add an element and raise an error, if it were taken as HTML. It has no slash, so it can name a folder. */
export const hostileName = `"'><img id=planted src=x onerror=alert(1)><script>&amp;${"W".repeat(80)}`;

const programs = resolve(process.env.LOCKSTEP_PROGRAMS ?? "build");
const mpirun = (process.env.LOCKSTEP_MPIRUN ?? "mpirun --oversubscribe").split(" ");

/** @param {string} path @param {(document: any) => void} change */
function editJson(path, change) {
  const document = JSON.parse(readFileSync(path, "utf8"));
  change(document);
  writeFileSync(path, JSON.stringify(document));
}

/** Puts the hostile name into every piece of free text. @param {string} run */
function renameEverything(run, files = ["summary.json", "trace.json"]) {
  /** @param {any} value */
  const spoil = (value) => {
    for (const [key, inner] of Object.entries(value ?? {})) {
      if (typeof inner === "string" && key !== "ph") value[key] = `</title></text></script>${hostileName}`;
      else if (typeof inner === "object") spoil(inner);
    }
  };
  for (const file of files) editJson(join(run, file), spoil);
}

/** Repeats a run's two ranks up to 64. @param {string} run */
function multiplyRanks(run) {
  const ranks = [...Array(64).keys()];
  editJson(join(run, "summary.json"), (summary) => {
    summary.ranks = ranks.length;
    summary.account = ranks.map((rank) => ({ ...summary.account[rank % 2], rank }));
  });
  editJson(join(run, "trace.json"), (trace) => {
    /** @type {{pid: number}[]} */
    const events = trace.traceEvents;
    trace.traceEvents = ranks.flatMap((pid) =>
      events.filter((each) => each.pid === pid % 2).map((each) => ({ ...each, pid })),
    );
  });
}

/** Returns each report's path, by name. @param {string} folder */
export function makeReports(folder) {
  /** @param {string[]} command */
  const run = ([program, ...flags]) => execFileSync(program, flags, { cwd: folder, stdio: "pipe" });
  const small = "--device cpu --threads 1 --inputs 8 --outputs 4 --hidden 32 --layers 2 --batch 8 --max-length 16";
  const train = [join(programs, "train_lstm"), ...small.split(" "), "--steps", "100", "--bucket-mib", "0.05"];
  /** @param {string} name @param {string[]} runs */
  const report = (name, ...runs) => {
    run([join(programs, "lockstep"), "report", ...runs, "--out", name]);
    return join(folder, name);
  };

  run([...train, "--out", "one"]);
  run([...mpirun, "--bind-to", "none", "-np", "2", ...train, "--slow-rank", "1:10", "--out", "two"]);
  run([...train, "--rehearse", "2", "--link", "100MB/s,50us", "--out", "rehearsal"]);
  for (const sweep of ["scale", "forecast"]) {
    const ranks = sweep === "scale" ? ["--ranks", "2", "--mode", "strong"] : ["--ranks", "2,64"];
    run([join(programs, "lockstep"), sweep, ...small.split(" "), ...ranks, "--steps", "12", "--out", sweep]);
  }
  for (const copy of [hostileName, "many"]) cpSync(join(folder, "two"), join(folder, copy), { recursive: true });
  renameEverything(join(folder, hostileName));
  multiplyRanks(join(folder, "many"));
  const forecaster = fileURLToPath(new URL("../fixtures/format-1-forecast", import.meta.url));
  cpSync(forecaster, join(folder, "renamed"), { recursive: true });
  renameEverything(join(folder, "renamed"), ["summary.json", "validation-examples.json"]);
  return {
    straggler: join(folder, "two", "report.html"),
    rehearsal: join(folder, "rehearsal", "report.html"),
    comparison: report("comparison.html", "one", "two"),
    scale: join(folder, "scale", "report.html"),
    forecast: join(folder, "forecast", "report.html"),
    hostile: report("hostile.html", hostileName),
    hostileComparison: report("hostile-comparison.html", "one", hostileName),
    model: report("model.html", forecaster),
    hostileModel: report("hostile-model.html", "renamed"),
    many: report("many.html", "many"),
    old: report("old.html", fileURLToPath(new URL("../fixtures/format-1", import.meta.url))),
  };
}
