// What JavaScript adds: selection on the heat map, search and copy buttons.
import { expect, test } from "../support/fixtures";
import { card, count, hydrated, openTable } from "../support/pages";

test.beforeEach(async ({ demo, serve }) => {
  await serve("demo", "--dir", demo.dir);
});

test("the heat map selects by drag, shift-click and keyboard, and adds up", async ({ page, demo, lakeward }) => {
  await openTable(page, "clicks", "Files");
  await hydrated(page);
  const map = card(page, "Small-file hotspots");
  const cell = (row: number, column: number) => map.locator("tbody tr").nth(row).getByRole("checkbox").nth(column);
  await expect(map.getByRole("button", { name: "Compact these…" })).toBeDisabled();

  await cell(0, -3).hover();
  await page.mouse.down();
  await cell(1, -1).hover();
  await page.mouse.up();
  const titles = await map.locator(":checked").evaluateAll((cells) => cells.map((box) => box.getAttribute("title")));
  const chosen = lakeward.partitions(demo.clicks).filter(({ label }) => titles.some((t) => t?.startsWith(`${label}:`)));
  const files = chosen.reduce((sum, partition) => sum + partition.data_files, 0);
  const left = chosen.reduce((sum, partition) => sum - partition.files_saved, files);
  await expect(map.getByRole("status")).toHaveText(`6 partitions selected: ${count(files)} files → ${count(left)}`);

  await cell(2, 0).click();
  await cell(2, 3).click({ modifiers: ["Shift"] });
  await expect(map.getByRole("status")).toContainText("10 partitions selected");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Space");
  await expect(cell(2, 4)).toBeChecked();
  await expect(map.getByRole("status")).toContainText("11 partitions selected");

  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(page.getByText("For 11 selected partitions.")).toBeVisible();
});

test("the slash key finds a table, also in a browser that is never idle", async ({ page }) => {
  await page.addInitScript("window.requestIdleCallback = () => 0;");
  await page.reload();
  await hydrated(page);
  await page.keyboard.press("/");
  await page.keyboard.type("CLI");
  await expect(page.locator(".suggestions a")).toHaveText(["web.clicks"]);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("demo / web / clicks");
});

test("a copy button copies the whole snapshot id", async ({ page, context, demo, lakeward }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await openTable(page, "orders", "History");
  await page.getByRole("button", { name: "Copy" }).click();
  await expect(page.getByRole("button", { name: "Copied" })).toBeVisible();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(lakeward.badCommit(demo.orders).id);
});
