// Sign-in and read-only mode, as a browser meets them.
import { expect, test } from "../support/fixtures";
import { card, confirm, openTable } from "../support/pages";
import { filesIn } from "../support/tables";

test("serve needs the printed link, until signing out", async ({ page, context, demo, serve, expectedStatuses }) => {
  expectedStatuses.push(401);
  const server = await serve("serve", demo.warehouse);
  expect(server.link).toMatch(/token=[0-9a-f]{64}$/);
  await expect(page).toHaveURL(`${server.origin}/`);
  await expect(page.getByRole("heading", { name: "All tables" })).toBeVisible();
  await expect(card(page, "Three things to try")).toHaveCount(0);
  expect(await context.cookies()).toMatchObject([{ httpOnly: true, sameSite: "Lax" }]);

  await page.getByRole("button", { name: "sign out" }).click();
  await expect(page.getByRole("heading", { name: "Sign in to Lakeward" })).toBeVisible();
  expect((await page.goto(`${server.origin}/jobs`))?.status()).toBe(401);
});

test("two servers on one machine keep their own sign-ins", async ({ page, demo, serve }) => {
  const servers = [await serve("serve", demo.warehouse), await serve("serve", demo.warehouse)];
  for (const server of servers) expect((await page.goto(server.origin))?.status()).toBe(200);
});

test("read-only disables each action, with the reason", async ({ page, demo, serve, expectedStatuses }) => {
  expectedStatuses.push(409);
  await serve("serve", "--read-only", demo.warehouse);
  await openTable(page, "orders", "History");
  for (const name of ["Roll back…", "Expire…", "Compact…", "Revert only this commit…", "Roll back to before this…"]) {
    const button = page.getByRole("button", { name, exact: true });
    await expect(button).toBeDisabled();
    await expect(button).toHaveAttribute("title", /read-only/);
  }
  await expect(page.getByText(/Roll back, Expire, Compact unavailable: .*read-only/)).toBeVisible();

  expect((await page.goto(page.url().replace("/history", "/expire")))?.status()).toBe(409);
  await expect(page.getByRole("alert")).toContainText("read-only");
  await expect(card(page, "Confirm")).toHaveCount(0);
});

test("read-only refuses a form from before a restart, and records that", async ({ page, demo, serve }) => {
  const before = filesIn(demo.warehouse);
  const readOnly = await serve("serve", "--read-only", demo.warehouse);
  const writable = await serve("serve", demo.warehouse);
  await openTable(page, "orders");
  await page.goto(`${page.url()}/expire?older_than=0s`);
  const planUrl = page.url().replace(writable.origin, readOnly.origin);
  const form = await page.locator("main form", { has: card(page, "Confirm") }).evaluate((element) => element.outerHTML);

  await page.goto(readOnly.origin);
  await page.locator("main").evaluate((main, html) => {
    main.innerHTML = html;
  }, form);
  await expect(page.locator("main form")).toHaveJSProperty("action", planUrl);
  await confirm(page, "Sent to a read-only server");
  await expect(page.locator(".page-heading .badge")).toHaveText("refused");
  await expect(page.locator(".notice")).toContainText("read-only");
  expect(filesIn(demo.warehouse)).toEqual(before);
});
