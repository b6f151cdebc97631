// Runs the tests in the system's Chromium, and those of actions and rows once more with JavaScript off.
import { existsSync } from "node:fs";
import path from "node:path";

import { defineConfig } from "@playwright/test";

function chromium(): string {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const candidates = ["chromium-headless-shell", "chromium", "chromium-browser"].flatMap((name) =>
    folders.map((dir) => path.join(dir, name)),
  );
  const found = process.env.LAKEWARD_CHROMIUM ?? candidates.find((file) => existsSync(file));
  if (!found) throw new Error("Chromium is not on PATH. Install it, or name its program in LAKEWARD_CHROMIUM.");
  return found;
}

function specs(...names: string[]): string[] {
  return names.map((name) => `${name}.spec.ts`);
}

export default defineConfig({
  testDir: "tests",
  forbidOnly: true,
  workers: 2,
  fullyParallel: true,
  reporter: "list",
  // Generous, because these guard against hangs and measure nothing.
  timeout: 300_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1440, height: 860 },
    actionTimeout: 60_000,
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: chromium(),
      args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
    },
  },
  // The browser tier runs the first two, the services tier the third, and the slow tier the others.
  projects: [
    { name: "javascript", grepInvert: /@slow|@service/ },
    { name: "no-javascript", testMatch: specs("actions", "confirming", "jobs"), use: { javaScriptEnabled: false } },
    { name: "services", grep: /@service/ },
    { name: "slow-javascript", grep: /@slow/ },
    {
      name: "slow-no-javascript",
      testMatch: specs("changes", "policies", "repairs", "rows", "undo", "upkeep"),
      use: { javaScriptEnabled: false },
    },
  ],
});
