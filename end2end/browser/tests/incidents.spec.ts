// From an alert to its incident's evidence and repair, and acknowledging one.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

import type { Page } from "@playwright/test";

import { expect, test } from "../support/fixtures";
import { card, confirm, follow, openTable, receipt, valueOf } from "../support/pages";
import { become, configured } from "../support/people";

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
