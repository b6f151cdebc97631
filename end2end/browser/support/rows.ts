// Reads the rows that a page shows, and the files that it exports.
import { readFileSync } from "node:fs";

import { expect, type Locator, type Page } from "@playwright/test";

import { follow } from "./pages";

/** The text of each cell, row by row. A diff's first cell is the kind of change. */
export async function shownRows(page: Page): Promise<string[][]> {
  await page.waitForLoadState();
  await expect(page.locator("table.rows")).toBeVisible();
  return page
    .locator("table.rows tbody tr")
    .evaluateAll((rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent ?? "")));
}

export async function ask(page: Page, filter: string, button: string): Promise<void> {
  await page.getByLabel("Filter (SQL)").fill(filter);
  await page.getByRole("button", { name: button, exact: true }).click();
  await page.waitForURL((url) => url.searchParams.get("where") === filter);
}

export async function exported(
  page: Page,
  format: string,
  scope: Page | Locator = page,
): Promise<{ name: string; content: Buffer }> {
  const [download] = await Promise.all([page.waitForEvent("download"), follow(scope, format)]);
  return { name: download.suggestedFilename(), content: readFileSync(await download.path()) };
}
