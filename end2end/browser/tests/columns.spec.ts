// The Columns tab: from the list to a column's plots, and on to the commit that spoiled it.
import { expect, test } from "../support/fixtures";
import { card, follow, openTable } from "../support/pages";

test("a nulled column is marked, and its plot leads to the commit", async ({ page, demo, serve, lakeward }) => {
  const { origin } = await serve("demo", "--dir", demo.dir);
  const bad = lakeward.flaggedCommit(demo.shipments).id;
  await openTable(page, "shipments", "Columns");
  await expect(
    card(page, "Columns")
      .getByRole("row")
      .filter({ hasText: "flagged", has: page.locator(".badge") }),
  ).toHaveText([/weight_kg/]);

  await follow(card(page, "Columns"), "weight_kg");
  await expect(card(page, "Range of weight_kg").getByRole("group")).toBeVisible();
  const nulls = card(page, "Share of nulls in weight_kg");
  await expect(nulls.getByRole("group")).toHaveAccessibleName(/34 points, 1 flagged/);
  await nulls.getByRole("link", { name: /; flagged$/ }).click();
  await expect(page).toHaveURL(new RegExp(`/history\\?select=${bad}$`));

  await page.goto(`${origin}/tables/demo.logistics.shipments/columns?column=weight_kg&commit=${bad}`);
  await expect(nulls).toContainText(/This commit: [56]\d% · usually 0% to/);
  await follow(nulls, "Changed rows");
  await expect(page).toHaveURL(new RegExp(`/diff\\?to=${bad}$`));
});

test("a viewer without the rows permission sees nulls, and no range", async ({ page, demo, serve, lakeward }) => {
  const { origin } = await serve("serve", demo.warehouse);
  await page.context().clearCookies();
  await page.setExtraHTTPHeaders({ Authorization: `Bearer ${lakeward.token("vera", "viewer")}` });
  await page.goto(`${origin}/tables/demo.logistics.shipments/columns?column=weight_kg`);
  await expect(card(page, "Share of nulls in weight_kg")).toBeVisible();
  await expect(card(page, "Columns")).toContainText("Ranges need the rows permission.");
  expect(await page.content()).not.toContain("Range of");
});
