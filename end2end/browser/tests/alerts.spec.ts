// The Alerts page: a test that its receiver turns down, and one that it takes.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";

import { expect, test } from "../support/fixtures";
import { card, follow, valueOf } from "../support/pages";

test("Send test says how the receiver answered", async ({ page, demo, serve, lakeward }) => {
  const statuses = [404];
  const slack = createServer((_, response) => response.writeHead(statuses.shift() ?? 200).end("no_service"));
  await once(slack.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${(slack.address() as AddressInfo).port}/hook`;
  const config = path.join(lakeward.state, "lakeward.toml");
  writeFileSync(config, `[webhooks.team]\nformat = "slack"\nurl = "${url}"\nevents = ["job.failed"]\n`);
  await serve("serve", demo.warehouse, "--config", config);
  await follow(page, "Alerts");
  const team = card(page, "team");
  await expect(valueOf(team, "Gets")).toHaveText("job.failed");

  await team.getByRole("button", { name: "Send test" }).click();
  await expect(page.getByRole("alert")).toContainText("team did not take the test: it answered 404 (no_service).");
  await expect(team.getByRole("row", { name: /Test alert/ })).toContainText("Check its url");
  await team.getByRole("button", { name: "Send test" }).click();
  await expect(valueOf(team, "Last delivery")).toContainText("Test alert");
  expect(await page.content()).not.toContain(url);
  slack.close();
});
