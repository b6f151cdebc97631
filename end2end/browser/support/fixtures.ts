// Gives each test a fresh demo warehouse and its own servers, and fails it on any console error.
import { cpSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

import { test as base, expect } from "@playwright/test";

import { Lakeward, type Server } from "./lakeward";

export interface Demo {
  /** What `demo --dir` takes. */
  dir: string;
  warehouse: string;
  orders: string;
  clicks: string;
  customers: string;
  rates: string;
  stock: string;
  /** One load left most of `weight_kg` null. */
  shipments: string;
  /** Late. */
  coldChain: string;
  /** Delta Lake. */
  payments: string;
  /** Delta Lake, with a double load. */
  invoices: string;
}

interface TestFixtures {
  lakeward: Lakeward;
  demo: Demo;
  /** Starts a server, signs the browser in and leaves it on the first page. */
  serve: (...args: string[]) => Promise<Server>;
  /** Chromium logs a page's own error status, so a test lists here those that it provokes. */
  expectedStatuses: number[];
}

interface WorkerFixtures {
  scratch: string;
  pristineDemo: string;
}

export const test = base.extend<TestFixtures, WorkerFixtures>({
  scratch: [
    async ({}, use) => {
      const folder = realpathSync(mkdtempSync(path.join(tmpdir(), "lakeward-browser-")));
      await use(folder);
      rmSync(folder, { recursive: true });
    },
    { scope: "worker" },
  ],

  pristineDemo: [
    async ({ scratch }, use) => {
      const builder = new Lakeward(path.join(scratch, "first-state"));
      await (await builder.start("demo", "--dir", path.join(scratch, "demo"))).stop();
      cpSync(path.join(scratch, "demo"), path.join(scratch, "pristine"), { recursive: true });
      await use(path.join(scratch, "pristine"));
    },
    { scope: "worker" },
  ],

  // Restored to where it was built, since a table that lies elsewhere counts as moved.
  demo: async ({ scratch, pristineDemo }, use) => {
    const dir = path.join(scratch, "demo");
    rmSync(dir, { recursive: true });
    cpSync(pristineDemo, dir, { recursive: true });
    const warehouse = dir;
    const table = (name: string): string => path.join(warehouse, name);
    const [orders, clicks] = [table("sales/orders"), table("web/clicks")];
    await use({
      dir,
      warehouse,
      orders,
      clicks,
      customers: table("sales/customers"),
      rates: table("finance/fx_rates"),
      stock: table("supply/stock"),
      shipments: table("logistics/shipments"),
      coldChain: table("logistics/cold_chain"),
      payments: table("finance/payments"),
      invoices: table("billing/invoices"),
    });
  },

  lakeward: async ({ scratch }, use) => {
    await use(new Lakeward(mkdtempSync(path.join(scratch, "state-"))));
  },

  serve: async ({ lakeward, page }, use) => {
    const servers: Server[] = [];
    await use(async (...args) => {
      const server = await lakeward.start(...args);
      servers.push(server);
      await page.goto(server.link);
      return server;
    });
    await page.goto("about:blank");
    for (const server of servers) expect(await server.stop(), "exit code after SIGTERM").toBe(0);
  },

  expectedStatuses: [
    async ({ page }, use) => {
      const statuses: number[] = [];
      const errors: string[] = [];
      page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
      page.on("pageerror", (error) => errors.push(String(error)));
      page.on("request", (request) => {
        if (new URL(request.url()).hostname !== "127.0.0.1") errors.push(`Request to ${request.url()}`);
      });
      await use(statuses);
      const provoked = (error: string): boolean => statuses.some((status) => error.includes(`status of ${status} `));
      expect(errors.filter((error) => !provoked(error))).toEqual([]);
    },
    { auto: true },
  ],
});

export { expect };
