// The Rows tab: preview, time travel, export and explain, checked against the command line.
import { readFileSync, statSync, truncateSync } from "node:fs";
import path from "node:path";

import { expect, test } from "../support/fixtures";
import { card, count, follow, openTable, valueOf } from "../support/pages";
import { ask, exported, shownRows } from "../support/rows";

test.beforeEach(async ({ demo, serve }) => {
  await serve("demo", "--dir", demo.dir);
});

test("rows are filtered, counted and paged, now and in the past", async ({ page, demo, lakeward }) => {
  const filter = "depot = 'Leeds'";
  const { parent } = lakeward.flaggedCommit(demo.stock);
  await openTable(page, "stock", "Rows");
  await ask(page, filter, "Show rows");
  const now = lakeward.rows(demo.stock, "--where", filter);
  expect(now.length).toBeLessThan(50);
  expect(await shownRows(page)).toEqual(now);

  await page.getByLabel("As of").fill(parent);
  await page.getByLabel("As of").press("Enter");
  await follow(page, "Count them");
  await expect(page.getByText("1–50 of 300")).toBeVisible();
  await follow(page, "Next");
  await expect(page.getByText("51–100 of 300")).toBeVisible();
  expect(await shownRows(page)).toEqual(lakeward.rows(demo.stock, "--where", filter, "--at", parent).slice(50, 100));

  await page.getByText("Columns: all 4").click();
  for (const name of ["sku", "_row_id"]) await page.getByLabel(name, { exact: true }).check();
  await page.getByRole("button", { name: "Show rows" }).click();
  await expect(page.locator("table.rows .name")).toHaveText(["sku", "_row_id"]);
  await expect(card(page, "Rows").getByRole("button", { name: "Previous" })).toBeDisabled();
});

test("paging says when the table has changed underneath", async ({ page, demo, lakeward }) => {
  const second = lakeward.rows(demo.stock).slice(50, 100);
  await openTable(page, "stock", "Rows");
  await expect(card(page, "Rows")).toBeVisible();
  lakeward.run("compact", demo.stock, "--rewrite-all", "--apply", "--reason", "Another operator");
  await follow(page, "Next");
  await follow(page, /^Stay at snapshot/);
  await expect(page).toHaveURL(/at=/);
  expect(await shownRows(page)).toEqual(second);
});

test("a bad filter or time is explained and kept, and each example works", async ({ page, expectedStatuses }) => {
  expectedStatuses.push(400, 404);
  await openTable(page, "stock", "Rows");
  await ask(page, "depto = 'Lyon'", "Show rows");
  await expect(card(page, "Choose rows").getByRole("alert")).toContainText("depto");
  await expect(page.getByLabel("Filter (SQL)")).toHaveValue("depto = 'Lyon'");
  await expect(page.getByLabel("Filter (SQL)")).toHaveAttribute("aria-invalid", "true");

  const examples = await page.locator("#advice a").allInnerTexts();
  expect(examples).toHaveLength(3);
  for (const example of examples) {
    await ask(page, example, "Show rows");
    expect((await shownRows(page)).length, example).toBeGreaterThan(0);
  }

  await page.getByLabel("As of").fill("no-such-tag");
  await ask(page, "sku < 0", "Show rows");
  await expect(card(page, "Choose rows").getByRole("alert")).toContainText("no-such-tag");
  await expect(page.getByLabel("As of")).toHaveValue("no-such-tag");
  await page.getByLabel("As of").fill("");
  await page.getByRole("button", { name: "Show rows" }).click();
  await expect(card(page, "Rows")).toContainText("No row matches.");
});

test("each export holds the chosen rows and columns of every page", async ({ page, demo, lakeward, scratch }) => {
  const { parent } = lakeward.flaggedCommit(demo.stock);
  const choice = ["--where", "depot = 'Leeds'", "--at", parent, "--columns", "sku,depot"];
  const rows = lakeward.rows(demo.stock, ...choice);
  expect(rows).toHaveLength(300);
  await openTable(page, "stock", "Rows");
  await page.goto(`${page.url()}?at=${parent}&where=depot='Leeds'&column=sku&column=depot`);
  const lines = (content: Buffer) => content.toString().trim().split(/\r?\n/);

  const csv = await exported(page, "CSV");
  expect(csv.name).toBe(`stock-${parent}.csv`);
  expect(lines(csv.content).map((line) => line.replaceAll('"', "").split(","))).toEqual([["sku", "depot"], ...rows]);

  const objects = lines((await exported(page, "JSON Lines")).content).map((line) => JSON.parse(line) as unknown);
  expect(objects).toEqual(rows.map(([sku]) => ({ sku: Number(sku), depot: "Leeds" })));

  const file = path.join(scratch, "expected.parquet");
  lakeward.run("scan", demo.stock, ...choice, "--output", file);
  const { content } = await exported(page, "Parquet");
  expect(content.subarray(-4).toString()).toBe("PAR1");
  expect(content.equals(readFileSync(file))).toBe(true);
});

test("an export that fails is an error page, whichever file is damaged", async ({
  page,
  demo,
  lakeward,
  expectedStatuses,
}) => {
  expectedStatuses.push(400, 500);
  const files = lakeward.rows(demo.clicks, "--columns", "_file").map(([file]) => file!.replace(/^file:(\/\/)?/, ""));
  const damage = (file: string) => truncateSync(file, statSync(file).size - 20);
  await openTable(page, "clicks", "Rows");
  const url = page.url().replace(/rows$/, "export");

  damage(files.at(-1)!);
  await follow(page, "CSV");
  await expect(card(page, "These rows cannot be exported")).toContainText(path.basename(files.at(-1)!));

  damage(files[0]!);
  for (const [query, status, message] of [
    ["format=parquet", 500, path.basename(files[0]!)],
    ["format=csv&where=nope=1", 400, "nope"],
    ["format=xlsx", 400, "xlsx"],
  ] as const) {
    expect((await page.goto(`${url}?${query}`))?.status()).toBe(status);
    await expect(card(page, "These rows cannot be exported").getByRole("alert")).toContainText(message);
  }
});

test("explain shows what is skipped, and leads to a sorted compaction", async ({ page, demo, lakeward }) => {
  const filter = "region = 'eu' AND visitor_id = 4611686018427387904";
  const { levels, rows_to_read } = lakeward.run<{ levels: { kept: number; total: number }[]; rows_to_read: number }>(
    ...["scan", demo.clicks, "--explain", "--where", filter],
  );
  await openTable(page, "clicks", "Rows");
  await ask(page, filter, "Explain");
  const steps = card(page, "Pruning").getByRole("listitem");
  await expect(steps).toContainText(levels.map(({ kept, total }) => `${count(kept)} of ${count(total)} `));
  await expect(steps.nth(1)).toContainText("skipped by region = 'eu'");
  await expect(valueOf(page, "Rows to read")).toHaveText(count(rows_to_read));

  const column = (name: string) => card(page, "Clustering").getByRole("row").filter({ hasText: name });
  await expect(column("click_id")).toContainText("good");
  await expect(column("visitor_id")).toContainText("poor");
  await expect(column("region")).toContainText("partitioned");
  await expect(column("region").getByRole("link")).toHaveCount(0);
  await follow(column("visitor_id"), "Compact, sorted by it…");
  await expect(page.getByLabel("Sort by")).toHaveValue("visitor_id");
  await expect(valueOf(page, "Order of rows")).toHaveText("visitor_id");
});
