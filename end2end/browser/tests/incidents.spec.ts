// From an alert to its incident's evidence and repair, and acknowledging one.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";

import type { Page } from "@playwright/test";

import { expect, test } from "../support/fixtures";
import type { Summary } from "../support/lakeward";
import { card, confirm, count, follow, openTable, receipt, valueOf } from "../support/pages";
import { become, configured } from "../support/people";
import { replaceInMetadata } from "../support/tables";

interface Notice {
  type: string;
  data: { url: string; incident: string };
}

interface Incident {
  id: string;
  kind: string;
  column: string;
  change: string;
  reading: { measured: string; usual: string };
}

const SECRET = `whsec_${Buffer.alloc(32, "a").toString("base64")}`;

const openInSidebar = (page: Page) =>
  page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: /^Incidents/ });

test("an alert leads to the column's plot and the changed rows, and the repair closes it", async ({
  page,
  demo,
  serve,
  lakeward,
}) => {
  const notices: Notice[] = [];
  const receiver = createServer((request, response) => {
    let body = "";
    request.on("data", (chunk) => (body += String(chunk)));
    request.on("end", () => {
      notices.push(JSON.parse(body) as Notice);
      response.writeHead(204).end();
    });
  });
  await once(receiver.listen(0, "127.0.0.1").unref(), "listening");
  const hook = `[webhooks.team]\nurl = "http://127.0.0.1:${(receiver.address() as AddressInfo).port}/"\nsecret = "${SECRET}"`;
  const { incidents } = lakeward.run<{ incidents: Incident[] }>("incidents", demo.warehouse);
  const nulled = incidents.find((incident) => incident.kind === "nulls")!;
  await serve(...configured(lakeward, demo.warehouse, hook).with(-1, "1s"));
  const told = () => notices.filter((notice) => notice.data.incident === nulled.id);
  await expect.poll(() => notices.length).toBe(incidents.length);

  await page.goto(told()[0]!.data.url);
  await expect(openInSidebar(page)).toContainText(`${incidents.length} open`);
  await expect(valueOf(page, "Measured")).toHaveText(nulled.reading.measured);
  await expect(valueOf(page, "Usual")).toHaveText(nulled.reading.usual);
  const plot = card(page, `Share of nulls in ${nulled.column}`);
  await expect(plot.locator(`svg:visible a[href*="${nulled.change}"]`).first()).toBeVisible();
  await expect(card(page, "Changed rows").locator("td .absent").first()).toHaveText("null");

  await follow(plot, "Show the column");
  await expect(page.locator(`svg:visible a[href*="${nulled.change}"]`).first()).toBeVisible();
  await page.goBack();
  await follow(page, "Show all changed rows");
  await expect(page).toHaveURL(new RegExp(`/diff\\?.*to=${nulled.change}`));
  await expect(card(page, "Changed rows").locator("td .absent").first()).toHaveText("null");
  await page.goBack();

  await card(page, "Repair").locator(".primary").click();
  await confirm(page, "The load lost a column");
  await receipt(page);
  await page.goto(told()[0]!.data.url);
  await expect(page.locator(".page-heading .badge")).toHaveText("repaired");
  await expect(openInSidebar(page)).toContainText(`${incidents.length - 1} open`);
  await expect.poll(() => told().map((notice) => notice.type)).toEqual(["commit.suspicious", "incident.closed"]);
  receiver.close();
});

test("a finding leads to its incident, which a viewer reads without rows and an operator acknowledges", async ({
  page,
  demo,
  serve,
  lakeward,
  expectedStatuses,
}) => {
  expectedStatuses.push(401);
  const [viewer, operator] = [lakeward.token("vi", "viewer"), lakeward.token("op", "operator,rows")];
  await serve(...configured(lakeward, demo.warehouse));
  await become(page, viewer);
  await openTable(page, "orders");
  await follow(card(page, "Findings"), /^Suspicious overwrite/);
  const title = await page.getByRole("heading", { level: 1 }).innerText();
  await expect(card(page, "Changed rows")).toContainText("needs the rows permission");
  await expect(page.getByRole("button", { name: "Acknowledge" })).toHaveCount(0);
  await expect(card(page, "Repair").locator(".primary")).toHaveCount(0);

  await become(page, operator);
  await card(page, "Intended?").getByLabel("Reason").fill("The region <b>closed</b>");
  await page.getByRole("button", { name: "Acknowledge" }).click();
  await expect(page.locator(".notice")).toContainText(/Acknowledged by op .*The region <b>closed<\/b>/);

  await openInSidebar(page).click();
  await expect(page.getByRole("link", { name: title })).toHaveCount(0);
  await follow(page, "Show closed ones too");
  await expect(page.getByRole("row", { name: title })).toContainText("acknowledged");
});

test("one run's commits in two tables are planned together and taken back with one confirmation", async ({
  page,
  demo,
  serve,
  lakeward,
}) => {
  const file = path.join(lakeward.state, "rows.parquet");
  lakeward.run("scan", demo.customers, "--output", file);
  const warehouse = path.join(lakeward.state, "lake");
  const tables = ["a", "b"].map((name) => path.join(warehouse, "db", name));
  for (const table of tables) {
    lakeward.run("create", table, file, "--apply", "--reason", "Set up");
    const { id } = lakeward.run<{ id: string }>("append", table, file, "--apply", "--reason", "A second load");
    replaceInMetadata(table, [[`"lakeward.job":"${id}"`, `"spark.app.id":"application_7"`]]);
  }
  const doubled = lakeward.show(tables[0]!).rows;
  await serve(...configured(lakeward, warehouse));
  await openInSidebar(page).click();
  await follow(page, /^Suspicious append/);

  await follow(card(page, "Repair"), "Revert it in all 2 tables…");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Revert 2 commits in 2 tables");
  await page.getByLabel("On a conflict, in every table").selectOption("keep-later");
  await confirm(page, "The job ran twice");
  await expect(page.getByText("Nothing was applied.")).toBeVisible();
  expect(tables.map((table) => lakeward.show(table).rows)).toEqual([doubled, doubled]);

  await confirm(page, "The job ran twice");
  await expect(card(page, /^prod\.db\./).locator("header .badge")).toHaveText(["done", "done"]);
  expect(tables.map((table) => lakeward.show(table).rows)).toEqual([doubled / 2, doubled / 2]);
  await follow(page, "Show the incident");
  await expect(page.locator(".page-heading .badge")).toHaveText("repaired");
});

test("a dropped table is registered again from its incident", async ({ page, demo, serve, lakeward }) => {
  const database = path.join(lakeward.state, "catalog.db");
  const sql = (script: string) =>
    execFileSync("python3", [
      "-c",
      "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])",
      database,
      script,
    ]);
  const before = lakeward.show(demo.customers);
  sql(`CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location,
         previous_metadata_location, PRIMARY KEY (catalog_name, table_namespace, table_name));
       INSERT INTO iceberg_tables VALUES ('default', 'sales', 'customers', '${before.metadata_file}', NULL)`);
  const serving = configured(lakeward, `sqlite:///${database}`);
  const sync = () => lakeward.run("--config", serving[2]!, "audit", "sync");
  sync();
  sql("DELETE FROM iceberg_tables");
  sync();
  await serve(...serving);
  await openInSidebar(page).click();
  await follow(page, "The table was dropped");
  const incident = page.url();

  await follow(card(page, "Repair"), "Register it again…");
  await expect(valueOf(page, "Rows").first()).toHaveText(count(before.rows));
  await confirm(page, "Dropped by mistake");
  await receipt(page);

  await page.goto(incident);
  await expect(page.locator(".page-heading .badge")).toHaveText("repaired");
  expect(lakeward.run<Summary>("--config", serving[2]!, "show", "prod.sales.customers").current).toBe(before.current);
});
