// From a commit to the rows that it changed, from rows back to their commits, and deletes compacted away.
import { expect, test } from "../support/fixtures";
import { card, confirm, count, follow, openTable, receipt, valueOf } from "../support/pages";
import { ask, shownRows } from "../support/rows";

const bySku = (rows: string[][]) => [...rows].sort((a, b) => Number(a[0]) - Number(b[0]));

test.beforeEach(async ({ demo, serve }) => {
  await serve("demo", "--dir", demo.dir);
});

test("a flagged commit leads to the rows that it removed", async ({ page, demo, lakeward }) => {
  const { id, parent } = lakeward.flaggedCommit(demo.stock);
  const before = bySku(lakeward.rows(demo.stock, "--at", parent));
  const purged = before.filter(([, depot, onHand]) => depot === "Leeds" || onHand === "0");
  const removed = purged.map((row) => ["removed", ...row]);
  await openTable(page, "stock", "History");
  await expect(page.locator(".panel code")).toHaveText(id);
  await follow(page, "Show the changed rows");

  const kinds = page.getByRole("navigation", { name: "Kind of change" }).getByRole("link");
  await expect(kinds).toHaveText([`${purged.length} in all`, "0 added", `${purged.length} removed`, "0 updated"]);
  expect(await shownRows(page)).toEqual(removed.slice(0, 50));
  await follow(page, "Next");
  await expect(page.getByText(`51–100 of ${purged.length}`)).toBeVisible();
  expect(await shownRows(page)).toEqual(removed.slice(50, 100));

  await ask(page, "sku <= 1020", "Compare");
  expect(await shownRows(page)).toEqual(removed.filter(([, sku]) => Number(sku) <= 1020));
  await follow(page, "0 added");
  await expect(page.getByText("No change is of this kind.")).toBeVisible();

  await follow(page, "Roll back to before this…");
  await follow(page, "Show the rows that would change");
  await expect(valueOf(page, "To")).toContainText(parent);
  await expect(page.locator("tr.added").first()).toContainText("Leeds");
});

test("the finding, the snapshot and the comparison lead to the same rows", async ({ page, demo, lakeward }) => {
  const { id, parent } = lakeward.badCommit(demo.orders);
  const lost = lakeward.show(demo.orders, parent).rows - lakeward.show(demo.orders, id).rows;
  await openTable(page, "orders");
  const table = page.url();
  const rowsThatWere = async (kind: string) =>
    parseInt((await page.locator(".choices a", { hasText: kind }).innerText()).replaceAll(",", ""));
  for (const [section, link] of [
    ["", "Changed rows"],
    [`/snapshots/${id}`, "Show the changed rows"],
    [`/compare?from=${parent}&to=${id}`, "Show the changed rows"],
  ] as const) {
    await page.goto(table + section);
    await follow(page, link);
    expect((await rowsThatWere("removed")) - (await rowsThatWere("added"))).toBe(lost);
  }
});

test("an update marks just the cells that changed", async ({ page, demo, lakeward }) => {
  const upsert = lakeward.commits(demo.stock).at(-2)!;
  const [before, after] = [upsert.parent!, upsert.id].map((at) => bySku(lakeward.rows(demo.stock, "--at", at)));
  const expected = before!.flatMap((old, index) => {
    const cells = after![index]!.map((cell, column) => (cell === old[column] ? cell : `${old[column]} → ${cell}`));
    return cells.join() === old.join() ? [] : [["updated", ...cells]];
  });
  await openTable(page, "stock");
  await page.goto(`${page.url()}/diff?to=${upsert.id}&only=updated`);
  expect(await shownRows(page)).toEqual(expected.slice(0, 50));
  await expect(page.locator("tr.updated").first().locator("td.changed ins")).toHaveCount(2);
  await expect(page.getByText("Rows are matched by sku.")).toBeVisible();
});

test("a vanished row is traced to the commit that removed it", async ({ page, demo, lakeward }) => {
  const { id, parent } = lakeward.flaggedCommit(demo.stock);
  const left = new Set(lakeward.rows(demo.stock).map(([sku]) => sku));
  const row = lakeward.rows(demo.stock, "--at", parent).find(([sku]) => !left.has(sku))!;
  await openTable(page, "stock", "Rows");
  await ask(page, `sku = ${row[0]}`, "Find the commit");
  const commits = card(page, "Commits").locator("tbody tr");
  await expect(commits.first()).toContainText("purge_sold_out");
  await expect(commits.last()).toContainText("stock_load");
  await follow(commits.first(), "Show these rows");
  await expect(valueOf(page, "To")).toContainText(id);
  expect(await shownRows(page)).toEqual([["removed", ...row]]);
});

test("a search goes on with older commits, and says where history ends", async ({ page, demo, lakeward }) => {
  await openTable(page, "orders", "Rows");
  await ask(page, "order_id > 0", "Find the commit");
  const ids = card(page, "Commits").locator("tbody .mono");
  await expect(ids).toHaveCount(20);
  const newest = await ids.allInnerTexts();
  await follow(page, "Search older commits");
  await expect(page.getByRole("link", { name: "Start from the newest" })).toBeVisible();
  expect(newest).not.toContain(await ids.first().innerText());

  lakeward.run("expire", demo.stock, "--older-than", "0s", "--retain-last", "3", "--apply", "--reason", "Clean-up");
  await openTable(page, "stock", "Rows");
  await ask(page, "depot = 'Leeds'", "Find the commit");
  await expect(card(page, "Commits")).toContainText("has expired. That snapshot holds 300 matching rows.");
});

test("a compaction applies deletes, and changes no row", async ({ page, demo, lakeward }) => {
  const [rows, before] = [bySku(lakeward.rows(demo.stock)), lakeward.show(demo.stock)];
  await openTable(page, "stock");
  await follow(page, "Compact to apply deletes…");
  await expect(page.getByLabel("this many delete files")).toHaveValue("1");
  await page.getByLabel("Read the new files back").check();
  await page.getByLabel("Sort by").fill("sku DESC");
  await page.getByRole("button", { name: "Update the plan" }).click();
  await expect(valueOf(page, "Order of rows")).toHaveText("sku DESC");
  await expect(card(page, /would be rewritten/).locator("td:nth-child(5)")).toHaveText(count(before.delete_files));
  await confirm(page, "Reads are slow");

  const done = await receipt(page);
  await expect(valueOf(done, "Deleted rows left out")).toHaveText(count(before.rows - rows.length));
  await expect(valueOf(done, "Delete files dropped")).toHaveText(count(before.delete_files));
  await expect(valueOf(done, "Digest of the verified values")).toContainText(/[0-9a-f]{16}/);
  expect(bySku(lakeward.rows(demo.stock))).toEqual(rows);
  expect(lakeward.show(demo.stock).delete_files).toBe(0);

  await valueOf(done, "New snapshot").getByRole("link").click();
  await follow(page, "Show the changed rows");
  await expect(card(page, "Changed rows")).toContainText("Both snapshots hold the same rows.");
});
