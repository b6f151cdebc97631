// A confirmation applies what the fields show, and only once that has been previewed.
import type { Page } from "@playwright/test";

import { expect, test } from "../support/fixtures";
import { card, confirm, receipt } from "../support/pages";
import { configured } from "../support/people";

async function nothingWasApplied(page: Page, age: string, reason: string): Promise<void> {
  await expect(page.getByText("Nothing was applied.")).toBeVisible();
  await expect(page).toHaveURL(new RegExp(`older_than=${age}`));
  await expect(page.getByLabel(/^Older than/)).toHaveValue(age);
  await expect(page.getByLabel("Reason")).toHaveValue(reason);
}

test("an option that is changed after the preview gives a new plan", async ({ page, demo, serve, lakeward }) => {
  const { origin } = await serve("demo", "--dir", demo.dir);
  const before = lakeward.show(demo.rates).snapshots;
  await page.goto(`${origin}/tables/demo.finance.fx_rates/expire?older_than=0s`);
  await page.getByLabel("Keep at least").fill("2");
  await confirm(page, "keep two");
  await nothingWasApplied(page, "0s", "keep two");
  expect(lakeward.show(demo.rates).snapshots).toBe(before);

  await test.step("Enter previews, and never confirms", async () => {
    await page.getByLabel("Keep at least").press("Enter");
    await expect(page).not.toHaveURL(/changed/);
    await expect(page.getByLabel("Reason")).toHaveValue("keep two");
    expect(lakeward.show(demo.rates).snapshots).toBe(before);
  });

  await confirm(page, "keep two");
  await receipt(page);
  expect(lakeward.show(demo.rates).snapshots).toBe(2);
});

test("neither a request nor an emergency goes by the old options", async ({ page, demo, serve, lakeward }) => {
  const { origin } = await serve(...configured(lakeward, demo.warehouse, `[[approvals]]\nactions = ["expire"]`));
  const before = lakeward.show(demo.rates).snapshots;
  for (const button of ["Ask for approval", /^Expire/]) {
    await page.goto(`${origin}/tables/prod.finance.fx_rates/expire?older_than=0s`);
    await page.getByLabel("Older than").fill("1s");
    await page.getByLabel("Reason").fill("tidy");
    await page.getByText("In an emergency, go ahead alone").click();
    await page.getByLabel("Why it cannot wait").fill("the disk is full");
    await page.getByRole("button", { name: button }).click();
    await nothingWasApplied(page, "1s", "tidy");
  }
  expect(lakeward.run<{ approvals: unknown[] }>("approvals", "list").approvals).toEqual([]);
  expect(lakeward.show(demo.rates).snapshots).toBe(before);
});

test("a bulk action is planned again with the age that was typed", async ({ page, demo, serve, lakeward }) => {
  const { origin } = await serve("demo", "--dir", demo.dir);
  const before = lakeward.show(demo.rates).snapshots;
  await page.goto(`${origin}/bulk?action=expire&table=demo.finance.fx_rates&older_than=0s`);
  await page.getByLabel("Older than").fill("1s");
  await confirm(page, "tidy");
  await nothingWasApplied(page, "1s", "tidy");
  expect(lakeward.show(demo.rates).snapshots).toBe(before);
});

test("a policy is saved as its fields show it, and renamed in place", async ({ page, demo, serve }) => {
  const { origin } = await serve("demo", "--dir", demo.dir);
  await page.goto(`${origin}/policy?name=tidy&tables=demo.finance.*&cron=0+2+1+1+*&expire=1&older_than=1m`);
  await page.getByLabel("Older than", { exact: true }).fill("30d");
  await page.getByLabel("Switch it on").check();
  await page.getByLabel("Reason").fill("a month");
  await page.getByRole("button", { name: "Save the policy" }).click();
  await nothingWasApplied(page, "30d", "a month");
  await expect(page.getByLabel("Switch it on")).toBeChecked();
  await page.getByRole("button", { name: "Save the policy" }).click();
  await expect(card(page, "Settings")).toContainText("older than 30d");

  await page.getByRole("link", { name: "Preview and edit…" }).click();
  await page.getByLabel("Name", { exact: true }).fill("yearly");
  await page.getByRole("button", { name: "Preview" }).click();
  await page.getByLabel("Reason").fill("a better name");
  await page.getByRole("button", { name: "Save the policy tidy as yearly" }).click();
  await page.goto(`${origin}/policies`);
  await expect(page.locator('tbody a[href^="/policies/"]')).toHaveText(["yearly"]);
});

test("a table's overview ends no pause but that table's own", async ({ page, demo, serve }) => {
  const { origin } = await serve("demo", "--dir", demo.dir);
  const overview = `${origin}/tables/demo.web.clicks`;
  await page.goto(`${origin}/policies`);
  await page.getByRole("button", { name: "Pause everything" }).click();
  await expect(page.getByText("Everything is paused.")).toBeVisible();
  for (const button of ["Also pause this table by itself", "End this table's own pause"]) {
    await page.goto(overview);
    await expect(card(page, "Policies").getByRole("button")).toHaveText([button]);
    await card(page, "Policies").getByRole("button").click();
    await expect(page.getByText("Everything is paused.")).toBeVisible();
  }
  await expect(card(page, "Pauses").locator("tbody tr")).toHaveText([/^all tables/]);
});
