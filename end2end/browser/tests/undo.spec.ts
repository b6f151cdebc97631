// Plans that change single rows: their samples, questions and downloads, and the values that the table then holds.
import path from "node:path";

import AxeBuilder from "@axe-core/playwright";
import type { Page } from "@playwright/test";

import { type Demo, expect, test } from "../support/fixtures";
import type { Lakeward } from "../support/lakeward";
import { avoidsIcebergWords, card, confirm, follow, openTable, receipt, showPlan } from "../support/pages";
import { become, configured } from "../support/people";
import { exported } from "../support/rows";
import { writeDeltaVersions } from "../support/tables";

const APPLY = ["--apply", "--reason", "Set up"];
const sorted = (rows: string[][]): string[] => rows.map((row) => JSON.stringify(row)).sort();
const lines = (file: { content: Buffer }): string[] => file.content.toString().trimEnd().split("\n");

/** The Delta table supply.counts. Version 1 changes some counts, and version 2 changes a few of them again. */
function recounted(lakeward: Lakeward, demo: Demo) {
  const table = path.join(demo.warehouse, "supply/counts");
  const commits = lakeward.commits(demo.stock).reverse();
  const versions = [0, 5, 11].map((position) => (file: string) => {
    const options = ["--at", commits[position]!.id, "--columns", "sku,on_hand", "--output", file];
    return lakeward.run<{ rows: number }>("scan", demo.stock, ...options).rows;
  });
  writeDeltaVersions(table, { sku: "long", on_hand: "long" }, versions);
  const counts = (at: string) => new Map(lakeward.rows(table, "--at", at) as [string, string][]);
  const [before, after, now] = [counts("0"), counts("1"), counts("2")];
  const changed = [...before.keys()].filter((sku) => before.get(sku) !== after.get(sku));
  const conflicts = changed.filter((sku) => now.get(sku) !== after.get(sku) && now.get(sku) !== before.get(sku));
  expect(conflicts.length).toBeGreaterThan(0);
  return { table, before, now, changed, conflicts };
}

async function chooseFromMenu(page: Page, entry: string): Promise<void> {
  await page.getByText("More", { exact: true }).click();
  await follow(page, entry);
}

test("a revert asks for its key and for a side, and its receipt has an undo", async ({
  page,
  demo,
  serve,
  lakeward,
}) => {
  const { table, before, now, changed, conflicts } = recounted(lakeward, demo);
  const { origin } = await serve("demo", "--dir", demo.dir);
  await page.goto(`${origin}/tables/demo.supply.counts/history?select=1`);
  await follow(page, "Revert only this commit…");
  await expect(card(page, "What identifies a row?")).toBeVisible();
  await expect(card(page, "Confirm")).toHaveCount(0);
  await follow(page, "Match by sku");

  await expect(card(page, "Which side wins?")).toContainText("those cells get their old values");
  await expect(card(page, "Confirm")).toHaveCount(0);
  await expect(card(page, "Conflicts")).toContainText(`${conflicts.length} rows: changed again since`);
  await expect(card(page, "Conflicts").getByRole("rowheader").first()).toHaveText("before the commit");
  await expect(card(page, "Rows that would change").locator("td.changed").first()).toBeVisible();
  await avoidsIcebergWords(page);
  const file = await exported(page, "CSV", card(page, "Conflicts"));
  expect(file.name).toBe("counts-revert-conflicts.csv");
  const skus = lines(file).map((line) => line.split(",").at(-2));
  expect(skus.slice(1).sort()).toEqual([...conflicts, ...conflicts, ...conflicts].sort());

  await follow(page, "Keep the later changes");
  await expect(card(page, "Conflicts")).toContainText("those cells stay as they are now");
  await confirm(page, "The counts were wrong");
  await receipt(page);
  const isTakenBack = (sku: string) => changed.includes(sku) && !conflicts.includes(sku);
  const expected = [...now].map(([sku, count]) => [sku, isTakenBack(sku) ? before.get(sku)! : count]);
  expect(sorted(lakeward.rows(table))).toEqual(sorted(expected));

  await follow(page, "Undo…");
  await confirm(page, "They were right after all");
  await receipt(page);
  expect(sorted(lakeward.rows(table))).toEqual(sorted([...now]));
});

test("a plan with conflicts is accessible, and fits a phone", async ({
  page,
  demo,
  serve,
  lakeward,
  javaScriptEnabled,
}) => {
  test.skip(!javaScriptEnabled, "axe needs JavaScript");
  recounted(lakeward, demo);
  const { origin } = await serve("demo", "--dir", demo.dir);
  await page.setViewportSize({ width: 390, height: 800 });
  for (const section of ["supply.counts/revert?snapshot=1&key=sku", "sales.orders/restore", "supply.counts/restore"]) {
    await page.goto(`${origin}/tables/demo.${section}`);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), section).toBe(390);
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    expect(violations.filter(({ impact }) => impact === "serious" || impact === "critical")).toEqual([]);
  }
});

test("an operator without rows gets the counts, but no sample", async ({
  page,
  demo,
  serve,
  lakeward,
  expectedStatuses,
}) => {
  expectedStatuses.push(401);
  const { conflicts } = recounted(lakeward, demo);
  const { origin } = await serve(...configured(lakeward, demo.warehouse));
  await page.goto(`${origin}/tables/prod.supply.counts/revert?snapshot=1&key=sku`);
  await become(page, lakeward.token("olga", "operator"));
  await expect(card(page, "Conflicts")).toContainText(`${conflicts.length} rows`);
  await expect(card(page, "Rows that would change")).toContainText("need the rows permission");
  await expect(page.locator("table.rows, .exports")).toHaveCount(0);
});

test("a diff pairs updates by the key that is typed, and exports them", async ({ page, demo, serve, lakeward }) => {
  const { changed } = recounted(lakeward, demo);
  const { origin } = await serve("demo", "--dir", demo.dir);
  await page.goto(`${origin}/tables/demo.supply.counts/diff?to=1`);
  await expect(page.getByRole("link", { name: "0 updated", exact: true })).toBeVisible();
  await page.getByLabel("Key columns").fill("SKU");
  await page.getByRole("button", { name: "Compare", exact: true }).click();
  await expect(card(page, "Changed rows").locator(".changed-columns")).toContainText(`on_hand ${changed.length} rows`);
  const file = await exported(page, "JSON Lines");
  const rows = lines(file).map((line) => JSON.parse(line) as { _change: string; sku: number });
  const expected = changed.sort().flatMap((sku) => [`update_before ${sku}`, `update_after ${sku}`]);
  expect(rows.map((row) => `${row._change} ${row.sku}`)).toEqual(expected);
});

test("commits that are ticked in the history are reverted together", async ({ page, demo, serve, lakeward }) => {
  const loads = lakeward.commits(demo.customers);
  const rowsAt = (at: string) => sorted(lakeward.rows(demo.customers, "--at", at, "--columns", "customer_id"));
  const ticked = [loads[0]!, loads[2]!, loads[3]!];
  const gone = ticked.flatMap(({ id, parent }) => {
    const earlier = new Set(rowsAt(parent!));
    return rowsAt(id).filter((row) => !earlier.has(row));
  });
  const kept = rowsAt("main").filter((row) => !gone.includes(row));
  await serve("demo", "--dir", demo.dir);
  await openTable(page, "customers", "History");
  await follow(page, "Revert several commits…");
  for (const { id } of ticked) await page.getByLabel(`Tick ${id}`).check();
  await page.getByRole("button", { name: "Revert the ticked commits…" }).click();
  await page.getByRole("button", { name: "Update the plan" }).click();
  await expect(page.getByLabel("Further commits")).toHaveValue(`${ticked[1]!.id}, ${ticked[2]!.id}`);
  await confirm(page, "Three loads came from the test system");
  await receipt(page);
  expect(rowsAt("main")).toEqual(kept);
  await follow(page, "Show the table's history");
  await follow(page, "Revert several commits…");
  for (const { id } of ticked) {
    await expect(page.locator(`#row-${id}`)).toContainText("reverted");
    await expect(page.getByLabel(`Tick ${id}`)).toHaveCount(0);
  }
});

test("duplicates are removed by key, once it is said which stays", async ({ page, demo, serve, lakeward }) => {
  const rows = lakeward.rows(demo.rates);
  const lastDay = rows
    .map(([day]) => day)
    .sort()
    .at(-1);
  await serve("demo", "--dir", demo.dir);
  await openTable(page, "fx_rates");
  await chooseFromMenu(page, "Remove duplicates…");
  await page.getByLabel("Columns that identify a row").fill("currency");
  await showPlan(page);
  await expect(card(page, "Confirm")).toHaveCount(0);
  await card(page, "Which row stays?").getByRole("textbox").fill("day DESC");
  await page.getByRole("button", { name: "Plan with this" }).click();
  await expect(card(page, "Rows that would change").getByRole("rowheader").first()).toHaveText("leaves");
  await confirm(page, "Only the latest rate is needed");
  await receipt(page);
  expect(sorted(lakeward.rows(demo.rates))).toEqual(sorted(rows.filter(([day]) => day === lastDay)));
  await follow(page, "Undo…");
  await confirm(page, "The history is needed too");
  await receipt(page);
  expect(sorted(lakeward.rows(demo.rates))).toEqual(sorted(rows));
});

test("a dropped column is brought back from the Schema page", async ({ page, demo, serve, lakeward }) => {
  const values = () => sorted(lakeward.rows(demo.rates, "--columns", "day,currency,per_usd"));
  const rows = values();
  lakeward.run("evolve", demo.rates, "DROP COLUMN per_usd", ...APPLY);
  await serve("demo", "--dir", demo.dir);
  await openTable(page, "fx_rates", "Schema");
  await follow(card(page, "Dropped columns"), "Bring back…");
  await expect(page.getByLabel("Dropped column")).toHaveValue("per_usd");
  await expect(page.getByLabel("As they were at")).toHaveCount(0);
  await confirm(page, "It was dropped by mistake");
  await receipt(page);
  expect(values()).toEqual(rows);
  const job = page.url();
  await openTable(page, "fx_rates", "Schema");
  await expect(card(page, "Dropped columns")).toHaveCount(0);

  await page.goto(job);
  await follow(page, "Undo…");
  await confirm(page, "It was meant to go");
  await receipt(page);
  expect(lakeward.rows(demo.rates)[0]).toHaveLength(2);
});

test("a restore takes an age and a condition, lists partitions, closes the flag and can be undone", async ({
  page,
  demo,
  serve,
  lakeward,
}) => {
  const bad = lakeward.badCommit(demo.orders);
  const damaged = sorted(lakeward.rows(demo.orders));
  await serve("demo", "--dir", demo.dir);
  await openTable(page, "orders", "Files");
  const table = page.url().replace("/files", "");
  await follow(card(page, "Partitions"), "Restore…");
  await expect(card(page, "Choose from the list").getByRole("checkbox", { checked: true })).toHaveValue(/=/);

  await page.goto(`${table}/restore`);
  await page.getByLabel("As they were at").fill("yesterday");
  await page.getByLabel("Partition").fill("REGION = 'eu'");
  await showPlan(page);
  await expect(card(page, "Confirm")).toBeVisible();
  await page.getByLabel("As they were at").fill(bad.parent);
  await page.getByRole("button", { name: "Update the plan" }).click();
  await confirm(page, "Only Europe was hit");
  await receipt(page);
  const job = page.url();

  await page.goto(`${table}/history?select=${bad.id}`);
  await expect(page.locator(`#row-${bad.id}`)).not.toHaveClass(/flagged/);
  await expect(page.getByText("Intended? Acknowledge it")).toHaveCount(0);
  await expect(page.getByRole("link", { name: "Revert only this commit…" })).toHaveCount(0);

  await page.goto(job);
  await follow(page, "Undo…");
  await confirm(page, "It was intended");
  await receipt(page);
  expect(sorted(lakeward.rows(demo.orders))).toEqual(damaged);
});

test("a rollback over healthy commits calls none of them bad", async ({ page, demo, serve, lakeward }) => {
  const [, first, target] = lakeward.commits(demo.customers);
  const { origin } = await serve("demo", "--dir", demo.dir);
  await page.goto(`${origin}/tables/demo.sales.customers/rollback?to=${target!.id}`);
  await expect(page.locator("main")).not.toContainText(/bad commit|load those rows/);
  await follow(page, "Revert only the first commit…");
  await expect(page.getByLabel("Snapshot id of the commit")).toHaveValue(first!.id);
  await expect(card(page, "Confirm")).toBeVisible();
});
